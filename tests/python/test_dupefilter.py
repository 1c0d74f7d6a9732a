"""DupeFilter under Scrapy. The classes NoQueue, JobDir and SharedQueue run the same tests on each
kind of queue."""
import os
import signal
import subprocess
import threading
import unittest
from collections import Counter
from pathlib import Path

from bfdedup import BloomFilter, DupeFilter, _held
from crawls import MOST_IN_FLIGHT, STOCK_FILTER, CrawlTest, bfdedup, info
from manuals import example
from network import HANG_UP, NEVER, tree, wait_until


def tangled(count):
    """A tree in which many links are redirects, and some are dead."""
    def spelling(path):
        return [path, path + "?utm_source=x", path + "/", "/old" + path][int(path[1:]) % 4]

    pages = {}
    for path, links in tree(count).items():
        pages[spelling(path)] = "redirect", path
        pages[path] = [*map(spelling, links), f"/dead/{int(path[1:]) % 5}"]
    return pages


class Basics(CrawlTest):
    def test_each_page_once_and_for_good(self):
        self.serve(tree(40))
        self.settings["BFDEDUP_OPTIONS"] = "--local 'the %(spider)s.bf' --normalize=default,www"
        self.assert_each_once(self.finish("forms"), [*tree(40), "/form", "/form"])
        self.assertEqual(self.last.log.count("Filtered duplicate request"), 1)
        self.assertIn("dupefilter/filtered", self.last.log)

        bfdedup("forget", "--local", "the forms.bf", self.site.url + "/0")
        self.assert_each_once(self.finish("forms", DUPEFILTER_DEBUG=True), ["/0"])
        self.assertGreater(self.last.log.count("Filtered duplicate request"), 1)
        lifetime = info("--local", "the forms.bf")["lifetime"]
        self.assertEqual((lifetime["new"], lifetime["error"]), (43, 0))

    def test_wrong_settings_stop_it_at_the_start(self):
        self.serve(tree(1))
        option = self.start(BFDEDUP_OPTIONS="--capacity plenty")
        fingerprint = self.start(BFDEDUP_FINGERPRINT="sha1")
        self.assertRegex(option.wait().log, "bfdedup.Error: bfdedup: .*--capacity")
        self.assertIn("must be one of url, scrapy, scrapy-redis", fingerprint.wait().log)
        self.assertEqual(self.site.take_log(), {})

    def test_simplehash_with_urls_gets_a_warning(self):
        self.serve(tree(1))
        bfdedup("create", "--scheme", "simplehash")
        for options in "", "--temp --scheme simplehash":
            self.finish(BFDEDUP_OPTIONS=options)
            self.assertRegex(self.last.log, "WARNING: .*simplehash.*BFDEDUP_FINGERPRINT")

    def test_redirect_to_the_same_fingerprint(self):
        self.serve({"/0": ["/p?b=1&a=2", "/loop"], "/p?b=1&a=2": ("redirect", "/p?a=2&b=1"),
                    "/p?a=2&b=1": [], "/loop": ("redirect", "/loop")})
        self.assert_each_once(self.finish(BFDEDUP_FINGERPRINT="scrapy"), self.site.pages)

    def test_more_requests_than_can_be_claimed(self):
        self.serve(tree(40))
        self.site.pages["/30"] += ["/2?utm_source=x", "/14?utm_source=x"]
        self.options += ["--normalize"]
        few_claims = "import bfdedup._held; bfdedup._held._MOST_HELD_CLAIMS = 10"
        self.interrupt(25, signal.SIGKILL, code=few_claims)
        self.site.faults["/39"] = [503]
        self.assert_each_once(self.finish(code=few_claims, RETRY_ENABLED=False), tree(40))
        self.assert_each_once(self.finish(), ["/0", "/1", "/4", "/9", "/19", "/39"])

    def test_a_redirect_to_a_page_that_another_worker_has_not_finished(self):
        self.serve({"/0": ["/1", "/2"], "/1": ("redirect", "/theirs"), "/2": [], "/theirs": []})
        with BloomFilter() as other:
            claim = other.claim(self.site.url + "/theirs")
            self.site.after(1, claim.__enter__)
            self.assert_each_once(self.finish(), ["/0", "/1", "/2"])
        self.assert_each_once(self.finish(), ["/0", "/1", "/theirs"])

    def test_verbatim_urls_count_as_in_scrapy(self):
        self.serve(tree(1))
        self.assertEqual(self.finish("routes", BFDEDUP_OPTIONS="--normalize"),
                         self.finish("routes", DUPEFILTER_CLASS=STOCK_FILTER))

    def test_a_scrapy_that_lacks_a_private_part_is_refused(self):
        from scrapy import __version__

        self.serve(tree(1))
        code = "import scrapy.core.engine as e; del e.ExecutionEngine._handle_downloader_output"
        for settings in {}, {"DUPEFILTER_CLASS": STOCK_FILTER,
                             "SPIDER_MIDDLEWARES": {"bfdedup.DeltaFetch": 100}}:
            crawl = self.start(code=code, **settings).wait()
            self.assertIn(f"cannot follow the requests of Scrapy {__version__}", crawl.log)
            self.assertEqual(self.site.take_log(), {})

    def test_the_jobdir_of_another_spider_is_refused(self):
        self.serve(tree(30))
        self.use_jobdir()
        log = self.interrupt(10, signal.SIGINT)
        self.assertIn("holds the crawl of the spider 'site'", self.start("forms").wait().log)
        self.assert_each_once(log + self.finish(), tree(30))

    def test_items_that_were_not_stored_come_again(self):
        self.serve({"/0": ["/item/1", "/2"], "/item/1": [], "/2": []})
        self.use_jobdir()
        feeds = {"file:///" + os.path.abspath("feed"): {"format": "jsonlines"}}
        self.start("listing", ITEM_PIPELINES={"project.Unclosable": 1}).wait()
        self.assert_each_once(self.site.take_log(), self.site.pages)
        for settings in ({"FEED_STORAGES": {"file": "project.Unstorable"}},
                         {"FEED_EXPORTERS": {"jsonlines": "project.Unwritable"}},
                         {"FEEDS": {"unknown://feed": {"format": "jsonlines"}}},
                         {"FEEDS": {"%(unknown)s.jl": {"format": "jsonlines"}}}, {}):
            self.start("listing", **{"FEEDS": feeds, **settings}).wait()
            self.assert_each_once(self.site.take_log(), ["/item/1"])
        self.assertEqual(self.finish("listing"), {})

    def test_a_request_that_was_collected_for_later_comes_again(self):
        self.serve({"/0": ["/1"], "/1": ["/item/late"], "/item/late": []})
        self.site.faults["/item/late"] = [503]
        for expected in self.site.pages, self.site.pages, []:
            self.assert_each_once(self.finish("collector", RETRY_ENABLED=False), expected)

    def test_a_page_that_scrapy_parse_has_shown_is_not_remembered(self):
        self.serve(tree(3))
        crawl = self.start(command=["parse", self.site.url + "/0", "--spider"]).wait()
        self.assert_ended(crawl, "finished")
        self.assert_each_once(self.site.take_log(), ["/0"])
        self.assert_each_once(self.finish(), tree(3))

    def test_an_outage_stops_a_crawl_that_has_no_reactor(self):
        from scrapy.settings import default_settings

        if not hasattr(default_settings, "TWISTED_REACTOR_ENABLED"):
            self.skipTest("this Scrapy needs a reactor")
        self.serve(tree(60))
        self.use_cable(timeout="1s")
        self.site.after(10, self.cable.cut)
        self.assertIn("bfdedup cannot use", self.start(TWISTED_REACTOR_ENABLED=False).wait().reason)

    def test_the_stated_number_of_requests_can_be_held(self):
        self.assertGreaterEqual(_held._MOST_HELD_CLAIMS, 500_000)
        urls = [f"https://a.example/{number}\n" for number in range(_held._MOST_HELD_CLAIMS + 1)]
        requests = "".join(f"{verb} {url}" for verb in ("claim", "done") for url in urls)
        replies = subprocess.check_output(["bfdedup", "--coprocess", "-q", "--error-rate", "1e-12"],
                                          input=requests, text=True)
        self.assertEqual(Counter(replies.split("\n")[:-1]), {"new": len(urls), "ok": len(urls)})

    def test_a_spider_that_stays_open_has_its_pages_remembered(self):
        self.serve(tree(10))
        bfdedup("create")
        Path("go").touch()
        self.start("waiting")
        wait_until(lambda: info()["items"] == 10)

    def test_requests_that_jobdir_cannot_save(self):
        self.serve(tree(60))
        self.use_jobdir()
        log = self.interrupt(20, signal.SIGINT, "lambdas")
        log += self.interrupt(15, signal.SIGKILL, "lambdas")
        self.assertEqual(sorted(log + self.finish("lambdas")), sorted(tree(60)))


class OnEachQueue:
    is_saved = True
    key = []

    def test_redirects(self):
        self.serve(tangled(24))
        self.site.pages["/8"] += ["/again"]
        self.site.pages["/again"] = "redirect", "/0"
        self.options += ["--normalize=default,slash"]
        self.assert_each_once(self.finish(), [*self.site.pages, *(f"/dead/{n}" for n in range(5))])

    def test_failures_come_again(self):
        self.serve(tree(31))
        self.site.pages["/20"] += ["/dead"]
        self.site.pages["/18"], good_page = "unparsable", self.site.pages["/18"]
        self.site.faults = {"/7": [503] * 3, "/17": [HANG_UP] * 3, "/2": [429, 500]}
        self.assertEqual(self.finish()["/7"], 3)

        self.site.pages["/18"] = good_page
        parents = [] if self.is_saved else ["/0", "/1", "/3", "/8"]
        self.assert_each_once(self.finish(), ["/7", "/15", "/16", "/17", "/18", *parents])
        self.assertEqual(self.finish(), {})

    def test_two_spells_of_maintenance(self):
        self.serve({"/0": []})
        self.settings.update(RETRY_ENABLED=False)
        for spell in "ab":
            products = [f"/{spell}/{number}" for number in range(3)]
            self.site.pages.update({"/0": products, **{path: [] for path in products}})
            self.site.faults = {"/sorry": [503], **{p: [("detour", "/sorry")] for p in products}}
            self.assertIn("/sorry", self.finish("touchy"))
            self.assertLessEqual(set(products), set(self.finish("touchy")))

    def test_a_callback_that_closes_the_spider(self):
        self.serve(tree(15))
        self.site.faults["/3"] = ["captcha"]
        self.assertEqual(self.start("touchy").wait().reason, "captcha")
        self.finish("touchy")
        self.assertEqual(set(Path("parsed").read_text().split()), set(tree(15)))

    def test_a_failure_comes_again_under_simplehash(self):
        self.serve(tree(3))
        self.options += ["--scheme", "simplehash"]
        self.settings.update(BFDEDUP_FINGERPRINT="scrapy", RETRY_ENABLED=False)
        self.site.faults["/2"] = [503]
        self.finish()
        self.assert_each_once(self.finish(), ["/2"] if self.is_saved else ["/0", "/2"])

    def test_a_request_that_passes_unasked_comes_again(self):
        self.serve({"/0": ["/1"], "/1": ["/2"], "/2": []})
        self.settings.update(DUPEFILTER_CLASS="project.LenientFilter", RETRY_ENABLED=False)
        self.site.faults["/2"] = [503]
        self.finish()
        self.assert_each_once(self.finish(), ["/2"] if self.is_saved else self.site.pages)

    def test_a_timeout_comes_again(self):
        self.serve(tree(3))
        self.site.faults["/2"] = [NEVER]
        self.finish(RETRY_ENABLED=False, DOWNLOAD_TIMEOUT=1)
        self.assertIn("/2", self.finish())

    def test_early_stops(self):
        self.serve(tree(207))
        self.assert_ended(self.start(CLOSESPIDER_PAGECOUNT=30).wait(), "closespider_pagecount")
        log = self.site.take_log() + self.interrupt(20, signal.SIGINT)
        if self.is_saved:
            self.assertEqual(set(log.values()), {1})
        log += self.interrupt(20, signal.SIGKILL)
        if self.is_saved:
            self.assert_resumed(log + self.finish(), MOST_IN_FLIGHT)
        else:
            self.assert_each_once(self.finish(), tree(207))

    def test_outage(self):
        self.serve(tree(100))
        self.use_cable(timeout="2s")
        self.site.after(27, self.cable.cut)
        crawl = self.start().wait()
        self.assertRegex(crawl.reason, f"^bfdedup cannot use Redis at .*{self.cable.address}$")
        self.cable.mend()
        log = self.finish(BFDEDUP_OPTIONS=[*self.options, "--timeout", "1m"])
        self.assert_resumed(log, MOST_IN_FLIGHT if self.is_saved else 100)

    def test_the_claims_of_a_crawl_that_was_killed_in_another_container(self):
        container = ["unshare", "-rpf", "--mount-proc", "--kill-child"]
        if subprocess.run([*container, "true"], capture_output=True).returncode != 0:
            self.skipTest("no namespaces here")
        self.serve(tree(7))
        with subprocess.Popen([*container, "bfdedup", "--coprocess", *self.key], text=True,
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE) as killed:
            print(f"claim {self.site.url}/1", file=killed.stdin, flush=True)
            self.assertEqual(killed.stdout.readline(), "new\n")
            killed.kill()
            killed.stdout.read()  # until it has died, or it would see its input end
        self.assert_each_once(self.finish(), tree(7))

    def test_a_subclass_that_asks_about_another_url(self):
        self.serve({**tree(10), "/9": ["/0?again"]})
        self.assert_each_once(self.finish(DUPEFILTER_CLASS="project.QueryBlindFilter"), tree(10))
        self.assertEqual(info(*self.key)["items"], 10)


class NoQueue(OnEachQueue, CrawlTest):
    is_saved = False


class JobDir(OnEachQueue, CrawlTest):
    def setUp(self):
        super().setUp()
        self.use_jobdir()


class SharedQueue(OnEachQueue, CrawlTest):
    key = ["--key", "site:bfdedup"]

    def setUp(self):
        super().setUp()
        self.use_shared_queue()


class Workers(CrawlTest):
    def setUp(self):
        super().setUp()
        self.use_shared_queue()
        self.serve(tree(300))

    def start_three(self):
        for path in [*Path().glob("ready.*"), Path("go"), Path("over")]:
            path.unlink(missing_ok=True)
        workers = [self.start("waiting", DOWNLOAD_DELAY=0.005) for _ in range(3)]
        wait_until(lambda: len(list(Path().glob("ready.*"))) == 3)
        return workers

    def let_finish(self, workers):
        Path("go").touch()
        wait_until(lambda: len(set(self.site.log)) == 300)
        Path("over").touch()
        for worker in workers:
            self.assert_ended(worker.wait(), "finished")

    def test_three_fetch_each_page_once_across_a_stop(self):
        workers = self.start_three()
        self.site.after(100, lambda: [worker.process.terminate() for worker in workers])
        Path("go").touch()
        for worker in workers:
            self.assert_ended(worker.wait(), "shutdown")
        self.assertLess(len(self.site.log), 300)
        again = self.start_three()
        self.let_finish(again)
        self.assert_each_once(self.site.take_log(), tree(300))
        self.assertGreater(sum("Crawled (200)" in worker.log for worker in workers + again), 3)
        self.assertEqual(info("--key", "waiting:bfdedup")["items"], 300)
        self.assertFalse(self.redis.exists("waiting:requests:bfdedup:waiting"))

    def test_the_others_take_over_from_a_killed_one(self):
        killed, *others = self.start_three()
        self.site.after(60, killed.process.kill)
        self.let_finish(others)
        self.assert_resumed(self.site.take_log(), MOST_IN_FLIGHT)

    def test_items_that_are_held_back_are_taken_over_only_from_the_dead(self):
        self.site.pages = {"/0": [f"/item/{number}" for number in range(4)]}
        self.site.pages.update({path: [] for path in self.site.pages["/0"]})
        self.settings["ITEM_PIPELINES"] = {"project.BatchWriter": 1}
        Path("go").touch()
        killed = self.start("waiting")
        wait_until(lambda: [self.redis.hlen(key) for key in self.redis.keys("*:held:*")] == [4])
        wait_until(lambda: not self.redis.pubsub_channels("*:working"))
        self.site.take_log()
        os.kill(killed.process.pid, signal.SIGSTOP)
        Path("over").touch()
        self.assertEqual(self.finish("waiting"), {})
        killed.kill()
        self.assert_each_once(self.finish("waiting"), self.site.pages["/0"])
        self.assertEqual(len(Path("items.jl").read_text().splitlines()), 4)

    def test_a_short_outage_costs_nothing(self):
        self.use_cable(timeout="1m")
        self.site.after(30, lambda: (self.cable.cut(), threading.Timer(1, self.cable.mend).start()))
        self.assert_resumed(self.finish(), 1)

    def test_flushing_drops_the_filter(self):
        self.site.pages = tree(5)
        self.finish()
        log = self.finish(SCHEDULER_FLUSH_ON_START=True, SCHEDULER_PERSIST=False)
        self.assert_each_once(log, tree(5))
        self.assertEqual(self.redis.keys(), [])


class Settings(CrawlTest):
    """With no engine, as in a project's own unit tests."""

    def test_the_server_and_the_key_under_scrapy_redis(self):
        from scrapy import Request, Spider
        from scrapy.utils.test import get_crawler
        from twisted.internet import reactor  # noqa: F401, since get_crawler wants one installed

        self.redis.execute_command("acl", "setuser", "crawler", "on", ">p@ss", "~*", "+@all")
        address = os.environ["BFDEDUP_REDIS"]
        host, port = address.split(":")
        login = {"username": "crawler", "password": "p@ss"}
        for settings, place in [
            ({"REDIS_URL": f"redis://crawler:p%40ss@{address}/1"}, "/1 --key shop:bfdedup"),
            ({"REDIS_URL": f"redis://{address}", "REDIS_DB": 4, "REDIS_PARAMS": login},
             "/4 --key shop:bfdedup"),
            ({"REDIS_URL": f"redis://{address}/5", "REDIS_DB": 6},
             "/5 --key shop:bfdedup"),
            ({"REDIS_HOST": host, "REDIS_PORT": port, "REDIS_DB": 2, "REDIS_PARAMS": login,
              "BFDEDUP_OPTIONS": "--key %(spider)s-urls"}, "/2 --key shop-urls"),
            ({"REDIS_URL": f"redis://{address}/1", "BFDEDUP_OPTIONS": f"-r redis://{address}/3"},
             "/3 --key shop:bfdedup"),
        ]:
            crawler = get_crawler(settings_dict=settings)
            crawler.spider = Spider.from_crawler(crawler, "shop")
            seen = DupeFilter.from_spider(crawler.spider)
            verdicts = [seen.request_seen(Request("https://a.example/")) for _ in range(2)]
            seen.close()
            self.assertEqual(verdicts, [False, True])
            self.assertEqual(info("-r", *f"redis://{address}{place}".split())["items"], 1)


class Switching(CrawlTest):
    """By the guide's recipes."""

    def switch(self, heading, has_command, code="", **former_settings):
        self.serve(tree(60))
        crawl = self.start(CLOSESPIDER_PAGECOUNT=20, **former_settings).wait()
        self.assert_ended(crawl, "closespider_pagecount")
        if has_command:
            variables = {"server": self.settings.get("REDIS_URL", ""), "spider": "site"}
            subprocess.run(["sh", "-c", example("bfdedup-guide.7", heading)], check=True,
                           env={**os.environ, **variables}, capture_output=True)
        code += example("bfdedup-guide.7", heading, int(has_command))
        self.assert_each_once(self.finish(code=code, DUPEFILTER_CLASS=None), tree(60))
        self.assertNotRegex(self.last.log, "WARNING: .*BFDEDUP_FINGERPRINT")

    def switch_in_redis(self, heading, former, code=""):
        self.use_shared_queue()
        self.switch(heading, not former[2], code, FORMER=former,
                    DUPEFILTER_CLASS=os.getenv("FORMER_FILTER", "project.FormerFilter"))

    def test_from_jobdir(self):
        self.use_jobdir()
        self.switch("Moving from Scrapy's own filter", True, DUPEFILTER_CLASS=STOCK_FILTER)

    def test_from_a_binary_requests_seen(self):
        """As Scrapy writes it from 2.19 on."""
        fingerprints = [b"\n" * 20, bytes(range(20)), b"of another length"]
        os.mkdir("job")
        Path("job/requests.seen").write_bytes(
            b"".join(len(known).to_bytes(2, "big") + known for known in fingerprints))
        subprocess.run(["sh", "-c", example("bfdedup-guide.7", "Moving from Scrapy's own filter")],
                       check=True, capture_output=True)
        texts = [known.hex() for known in fingerprints]
        self.assertEqual(bfdedup("contains", "--local", "crawl.bf", *texts).split(), texts)

    def test_from_a_set(self):
        self.switch_in_redis("Moving from scrapy-redis", ["site:dupefilter", False, 0, []])

    def test_from_a_bitmap_of_30_bits(self):
        self.switch_in_redis("Moving from ScrapyRedisBloomFilter",
                             ["site:bloomfilter", False, 30, [0, 1, 2, 3, 4, 5]])

    def test_from_a_bitmap_of_31_bits(self):
        self.switch_in_redis("Moving from Scrapy_Redis_Bloomfilter",
                             ["site:dupefilter0", True, 31, [5, 7, 11, 13, 31]],
                             example("bfdedup-guide.7", "Scrapy's older fingerprint"))


if __name__ == "__main__":
    unittest.main()

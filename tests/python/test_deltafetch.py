"""DeltaFetch, on a shop that gains items from night to night."""
import json
import signal
import unittest
from pathlib import Path

from crawls import MOST_IN_FLIGHT, STOCK_FILTER, CrawlTest, bfdedup, info
from network import wait_until

ENTRANCES = {"sitemap": ["/sitemap.xml"], "listing": ["/0", "/more"]}


def item_paths(start, end):
    return [f"/item/{number}" for number in range(start, end)]


def stored_items():
    return Path("items").read_text().split() if Path("items").exists() else []


class Shop(CrawlTest):
    def setUp(self):
        super().setUp()
        self.serve({})
        self.settings.update(
            DUPEFILTER_CLASS=STOCK_FILTER, SPIDER_MIDDLEWARES={"bfdedup.DeltaFetch": 100},
            ITEM_PIPELINES={"project.SlowPipeline": 1})

    def stock(self, count):
        paths = item_paths(0, count)
        entries = "".join(f"<url><loc>{self.site.url}{path}</loc></url>" for path in paths)
        self.site.pages = {
            "/sitemap.xml": f'<?xml version="1.0"?><urlset>{entries}</urlset>',
            "/0": ["/more", *paths[::2]], "/more": paths[1::2], **{path: [] for path in paths}}


class Nights(Shop):
    def go_through_nights(self, spider):
        self.stock(60)
        log = self.interrupt(35, signal.SIGKILL, spider, FEEDS={"feed.jl": {"format": "jsonlines"}})
        log += self.finish(spider, FEEDS={"feed.jl": {"format": "jsonlines"}})
        self.assertEqual(set(stored_items()), set(item_paths(0, 60)))
        feed = {json.loads(line)["path"] for line in Path("feed.jl").read_text().splitlines()}
        self.assertEqual(feed, set(item_paths(0, 60)))
        self.assertLessEqual(sum(log[path] - 1 for path in item_paths(0, 60)), MOST_IN_FLIGHT)

        self.stock(65)
        log = self.finish(spider)
        self.assert_each_once(log, ENTRANCES[spider] + item_paths(60, 65))
        self.assertIn("'deltafetch/skipped': 60", self.last.log)

    def test_sitemap(self):
        self.go_through_nights("sitemap")

    def test_listing(self):
        self.go_through_nights("listing")


class Rules(Shop):
    def test_items_must_pass_the_pipelines(self):
        self.stock(5)
        crawl = self.start("listing", SCRAPER_SLOT_MAX_ACTIVE_SIZE=10 ** 6, PIPELINE_FAULTS={
            "/item/0": "drop", "/item/1": "fail", "/item/2": "hang"})
        wait_until(lambda: len(stored_items()) == 2 and len(self.site.log) == 7)
        wait_until(lambda: info("--key", "listing:bfdedup")["items"] == 2)
        crawl.kill()
        self.site.take_log()
        self.assert_each_once(self.finish("listing"), ENTRANCES["listing"] + item_paths(0, 3))

    def test_meta_keys_redirects_and_failed_links(self):
        self.site.pages = {
            "/0": ["/item/a#unfiltered", "/item/b#disabled", "/item/c#keyed", "/moved", "/item/e"],
            "/moved": ("redirect", "/item/d"), "/item/e": ["/item/f"],
            **{f"/item/{name}": [] for name in "abcdf"}}
        self.site.faults["/item/f"] = [503] * 3
        self.finish("listing")
        self.site.pages["/0"] += ["/item/renamed#keyed", "/item/d"]
        self.assert_each_once(self.finish("listing"), ["/0", *(f"/item/{name}" for name in "abef")])

    def test_a_redirect_to_another_spelling_of_a_known_page_is_no_loop(self):
        self.site.pages = {"/0": ["/list", "/item/a"], "/item/a": ["/list?utm_source=x"],
                           "/list?utm_source=x": ("redirect", "/list"), "/list": []}
        self.options.append("--normalize")
        for expected in self.site.pages, ["/0", "/list"]:
            self.assert_each_once(self.finish("listing"), expected)

    def test_a_page_whose_file_fails_comes_again(self):
        self.site.pages = {"/0": ["/item/1"], "/item/1": [], "/item/1.pdf": "text"}
        self.site.faults["/item/1.pdf"] = [503]
        self.settings.update(ITEM_PIPELINES={"scrapy.pipelines.files.FilesPipeline": 1},
                             FILES_STORE="files", RETRY_ENABLED=False)
        for expected in self.site.pages, self.site.pages, ["/0"]:
            self.assert_each_once(self.finish("files"), expected)

    def test_a_page_that_was_collected_for_later_comes_again(self):
        self.site.pages = {"/0": ["/item/1"], "/item/1": ["/item/late"], "/item/late": []}
        self.site.faults["/item/late"] = [503]
        for expected in self.site.pages, self.site.pages, ["/0"]:
            self.assert_each_once(self.finish("collector", RETRY_ENABLED=False), expected)

    def test_a_compressed_feed_is_safe_only_at_the_close(self):
        self.stock(20)
        plugins = ["scrapy.extensions.postprocessing.GzipPlugin"]
        self.settings["FEEDS"] = {"feed.gz": {"format": "jsonlines", "postprocessing": plugins}}
        self.interrupt(18, signal.SIGKILL, "listing")
        self.assert_each_once(self.finish("listing"), self.site.pages.keys() - {"/sitemap.xml"})

    def test_each_fingerprint(self):
        for kind in "url", "scrapy", "scrapy-redis":
            store = ["--key", kind]
            self.site.pages = {"/0": ["/item?a=1&b=2"], "/item?a=1&b=2": [], "/item?b=2&a=1": []}
            self.finish("listing", BFDEDUP_FINGERPRINT=kind, BFDEDUP_OPTIONS=store)
            verdict = bfdedup("explain", *store, self.site.url + "/item?a=1&b=2").split()[0]
            self.assertEqual(verdict, "seen" if kind == "url" else "new")

            self.site.pages["/0"] += ["/item?b=2&a=1"]  # the same to a fingerprint
            log = self.finish("listing", BFDEDUP_FINGERPRINT=kind, BFDEDUP_OPTIONS=store)
            self.assert_each_once(log, ["/0", "/item?b=2&a=1"] if kind == "url" else ["/0"])

    def test_each_spider_has_its_own_filter(self):
        self.stock(3)
        for options in [], ["--local", "shop.bf"]:
            for spider in "listing", "sitemap":
                log = self.finish(spider, BFDEDUP_OPTIONS=options)
                self.assert_each_once(log, ENTRANCES[spider] + item_paths(0, 3))
        self.assertEqual(info("--local", "shop.bf.sitemap")["items"], 3)

    def test_a_start_page_is_never_skipped_and_an_offsite_link_holds_nothing_up(self):
        self.site.pages = {"/item/1": [self.site.offsite_url, "/item/2"],
                           "/item/2": [self.site.offsite_url], "/item/3": []}
        self.settings.update(START_IS_FILTERED=True, START="/item/1")
        crawl = self.start("touchy", CLOSESPIDER_ITEMCOUNT=2).wait()
        self.assertIn("'deltafetch/stored': 2", crawl.log)
        self.assert_ended(crawl, "closespider_itemcount")
        self.site.take_log()
        self.site.pages["/item/1"] += ["/item/3"]
        self.assert_each_once(self.finish("touchy"), ["/item/1", "/item/3"])

    def test_switching_it_off_and_resetting_it(self):
        self.stock(2)
        everything = ENTRANCES["listing"] + item_paths(0, 2)
        for settings in {}, {"DELTAFETCH_ENABLED": False}, {"DELTAFETCH_RESET": True}:
            self.assert_each_once(self.finish("listing", **settings), everything)
        for value, paths in ("1", everything), ("0", ENTRANCES["listing"]):
            self.assert_each_once(self.finish(f"listing -a deltafetch_reset={value}"), paths)

    def test_beside_dupefilter(self):
        self.use_shared_queue()
        self.settings.update(DUPEFILTER_CLASS="bfdedup.DupeFilter", SCHEDULER_PERSIST=False)
        self.stock(4)
        self.finish("listing")
        self.stock(6)
        self.assert_each_once(self.finish("listing"), ENTRANCES["listing"] + item_paths(4, 6))
        self.assertEqual(info("--key", "listing:bfdedup:deltafetch")["items"], 6)

    def test_outage(self):
        self.stock(40)
        self.use_cable(timeout="1s")
        self.site.after(10, self.cable.cut)
        self.assert_ended(self.start("listing").wait(),
                          f"bfdedup cannot use Redis at {self.cable.address}")
        self.cable.mend()
        self.finish("listing", BFDEDUP_OPTIONS=[])
        self.assertEqual(set(stored_items()), set(item_paths(0, 40)))


if __name__ == "__main__":
    unittest.main()

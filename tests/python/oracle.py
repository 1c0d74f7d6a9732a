"""oracle.py FIRST COUNT: for each of these seeds, crawls a random site that is sick for a few runs,
each of them cut short in a random way, and then healthy.

Together the runs must get every page and item that stock Scrapy gets from the healthy site, and
one more run must fetch no more than bfdedup-python(7) says.
"""
import gzip
import json
import os
import random
import signal
import sys
import unittest
from contextlib import suppress
from pathlib import Path

from crawls import STOCK_FILTER, CrawlTest
from network import HANG_UP

HAS_REDIS = bool(os.getenv("BFDEDUP_REDIS"))
KINDS = ["no queue", "JOBDIR", "DeltaFetch", *["shared queue"] * HAS_REDIS]
STOPS = ["none", "limit", "signal", "kill", "kill", "outage"]
SINKS = [
    {"ITEM_PIPELINES": {"project.Picky": 1, "project.Writer": 2}},
    {"ITEM_PIPELINES": {"project.Picky": 1, "project.BatchWriter": 2}},
    {"FEEDS": {"%(run)s.jl": {"format": "jsonlines"}}},
    {"FEEDS": {"%(run)s.gz": {"format": "jsonlines",
                              "postprocessing": ["scrapy.extensions.postprocessing.GzipPlugin"]}}},
]
# The parts of project.Touchy's project that fail on a page with one of these words.
WORDS = ["captcha", "unparsable", "excused", "blocked", "banned", "poison", "fatal"]


def random_site(chance, offsite):
    """Every page can be reached from /0, some only through redirects."""
    pages = {"/robots.txt": "User-agent: *\nDisallow: /private", "/0": []}
    listings = ["/0"]

    def way_to(path):
        while chance.random() < 0.3:
            hop = chance.choice([f"/old/{len(pages)}", path + "?utm_source=x"])
            if hop not in pages and "?" not in path:
                pages[hop], path = ("redirect", path), hop
        return path

    for number in range(1, chance.randint(8, 25)):
        path = chance.choice([f"/{number}", f"/item/{number}", f"/item/{number}"])
        pages[path] = []
        pages[chance.choice(listings)].append(way_to(path))
        listings.append(path)
    pages["/away"] = "redirect", offsite
    for path in listings:
        others = [way_to(chance.choice(listings)), "/dead", "/private", "/away", offsite]
        pages[path] += chance.sample(others, chance.randint(0, 2))
        chance.shuffle(pages[path])
    return pages


def random_faults(chance, pages, run):
    """Each lasts for one try, or for the whole run."""
    maintenance, loop = f"/maintenance/{run}", f"/login/{run}"
    kinds = [503, 503, 403, 429, HANG_UP, *[("detour", maintenance)] * 3, ("detour", loop), *WORDS]
    kinds = chance.sample(kinds, chance.randint(1, 3))
    faults = {path: [chance.choice(kinds)] * chance.choice([1, 99, 99])
              for path in pages if path != "/robots.txt" and chance.random() < 0.25}
    return {**faults, maintenance: [503] * 999, loop: [("detour", loop)] * 999}


def take_items():
    lines = []
    for path in [*Path().glob("*.jl"), *Path().glob("*.gz")]:
        with suppress(EOFError):  # a killed run's archive is cut off
            content = path.read_bytes()
            lines += (gzip.decompress(content) if path.suffix == ".gz" else content).splitlines()
        path.unlink()
    return {json.loads(line)["path"] for line in lines}


class Oracle(CrawlTest):
    def __init__(self, seed):
        super().__init__()
        self.seed = seed
        self.kind = KINDS[seed % len(KINDS)]
        self.chance = random.Random(seed)
        self.story = []

    def __str__(self):
        return f"seed {self.seed}, {self.kind}"

    def runTest(self):
        chance = self.chance
        self.serve({})
        self.site.pages = random_site(chance, self.site.offsite_url)
        self.settings.update({
            "ROBOTSTXT_OBEY": True, "RETRY_TIMES": 1, "REDIRECT_MAX_TIMES": 12,
            "START_IS_FILTERED": chance.random() < 0.5,
            "ITEM_PIPELINES": {"project.Picky": 1},
            "SPIDER_MIDDLEWARES": {"project.Excuser": 500},
            "DOWNLOADER_MIDDLEWARES": {"project.BanDetector": 500}, **chance.choice(SINKS)})
        self.finish("touchy", DUPEFILTER_CLASS=STOCK_FILTER)
        pages, items = self.take_pages(), take_items()
        self.assertEqual(items, {path for path in pages if path.startswith("/item")})

        self.use_kind()
        Path("parsed").touch()
        for run in range(chance.randint(1, 3)):
            self.run_sick(run)
        self.site.faults = {}
        self.finish("touchy")
        self.assertFalse(pages - self.take_pages(), f"pages are lost, after {self.story}")
        self.assertFalse(items - take_items(), f"items are lost, after {self.story}")

        again = set(self.finish("touchy"))
        if self.kind == "DeltaFetch":
            again &= items
        elif not self.settings["START_IS_FILTERED"]:
            again -= {"/0", "/robots.txt"}
        self.assertFalse(again, f"pages come again, after {self.story}")

    def use_kind(self):
        if self.kind == "JOBDIR":
            self.use_jobdir()
        elif self.kind == "shared queue":
            self.use_shared_queue()
        elif self.kind == "DeltaFetch":
            self.settings["DUPEFILTER_CLASS"] = STOCK_FILTER
            self.settings["SPIDER_MIDDLEWARES"]["bfdedup.DeltaFetch"] = 100
        if self.chance.random() < 0.5:
            self.options.append("--normalize")
        if HAS_REDIS:
            self.use_cable(timeout="1m")

    def run_sick(self, run):
        stop, moment = self.chance.choice(STOPS), self.chance.randint(2, len(self.site.pages))
        self.site.faults = random_faults(self.chance, self.site.pages, run)
        self.story.append((stop, moment, {path: kinds[0]
                                          for path, kinds in self.site.faults.items()}))
        settings = {"limit": {"CLOSESPIDER_PAGECOUNT": moment // 2},
                    "outage": {"BFDEDUP_OPTIONS": [*self.options, "--timeout", "1s"]}}
        crawl = self.start("touchy", **settings.get(stop, {}))
        self.site.after(moment, {
            "signal": lambda: os.kill(crawl.process.pid, signal.SIGINT),
            "kill": crawl.process.kill,
            "outage": self.cable.cut if HAS_REDIS else crawl.kill_coprocesses,
        }.get(stop, lambda: None))
        crawl.wait()
        self.site.take_log()
        if HAS_REDIS:
            self.cable.mend()

    def take_pages(self):
        """Those whose callback has run to its end."""
        pages = set(Path("parsed").read_text().split())
        Path("parsed").unlink()
        return pages


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    suite = unittest.TestSuite(map(Oracle, range(first, first + count)))
    sys.exit(not unittest.TextTestRunner().run(suite).wasSuccessful())

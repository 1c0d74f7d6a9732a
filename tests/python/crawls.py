"""Runs the spiders of project.py with `scrapy crawl`, each in a process of its own."""
import gc
import itertools
import json
import multiprocessing
import os
import re
import signal
import subprocess
import sys
import tempfile
import unittest
from contextlib import suppress
from pathlib import Path

from network import Cable, Website

# Scrapy has this many requests under way at most: in the downloader, and as many just answered.
CONCURRENT_REQUESTS = 4
MOST_IN_FLIGHT = 3 * CONCURRENT_REQUESTS

BASE_SETTINGS = {
    "SPIDER_MODULES": ["project"],
    "DUPEFILTER_CLASS": "bfdedup.DupeFilter",
    "CONCURRENT_REQUESTS": CONCURRENT_REQUESTS,
    "SCRAPER_SLOT_MAX_ACTIVE_SIZE": 1,
    "TELNETCONSOLE_ENABLED": False,
    "REMOTE_CONTROL_ENABLED": False,
}
STOCK_FILTER = "scrapy.dupefilters.RFPDupeFilter"

_numbers = itertools.count()

# Importing Scrapy takes longer than most of these crawls, so they are forked from a process that
# has done it.
_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload([
    "redis", "tldextract", "scrapy.cmdline", "scrapy.core.engine", "scrapy.extensions.feedexport",
    "scrapy.extensions.telnet", "scrapy.core.downloader.handlers.http11", "unittest"])


def bfdedup(*words):
    return subprocess.run(["bfdedup", *words], capture_output=True, text=True, check=True).stdout


def info(*options):
    return json.loads(bfdedup("info", "--stats=json", *options))


def run_scrapy(name, arguments, environment):
    import scrapy.cmdline

    os.dup2(os.open(f"{name}.log", os.O_WRONLY | os.O_CREAT), 2)
    os.environ.update(environment, SCRAPY_SETTINGS_MODULE=name, no_proxy="*")
    sys.path.append(os.getcwd())
    with suppress(SystemExit):
        scrapy.cmdline.execute(["scrapy", *arguments])
    gc.collect()  # as at an ordinary exit, which is when Twisted logs unhandled errors


class Crawl:
    """`spider` is its name, and any arguments. `code` goes at the end of the project's settings."""

    def __init__(self, site, command, spider, code, settings):
        name = f"settings_{next(_numbers)}"
        lines = [f"{key} = {value!r}\n" for key, value in {**BASE_SETTINGS, **settings}.items()]
        Path(f"{name}.py").write_text("".join(lines) + code)
        self._log_path = Path(f"{name}.log").absolute()
        arguments = [*command, *spider.split(), "-a", f"site={site.url}", "-a", f"run={name}"]
        self.process = _processes.Process(target=run_scrapy, args=[name, arguments, {**os.environ}])
        self.process.start()

    def kill_coprocesses(self):
        """Nothing else lies between a process and its local filter."""
        children = Path("/proc/{0}/task/{0}/children".format(self.process.pid))
        with suppress(OSError):  # they may be ending by themselves
            for child in children.read_text().split():
                os.kill(int(child), signal.SIGKILL)

    def kill(self):
        self.process.kill()
        self.process.join()

    def wait(self):
        self.process.join(timeout=200)
        assert not self.process.is_alive(), self._log_path.read_text()[-6000:]
        self.log = self._log_path.read_text()
        reason = re.search(r"Spider closed \((.*)\)", self.log)
        self.reason = reason and reason[1]
        return self


class CrawlTest(unittest.TestCase):
    """Each test has a folder and a filter of its own, in the store that the environment names.
    `settings` hold for all its crawls, and `options` are their BFDEDUP_OPTIONS."""

    maxDiff = None

    def setUp(self):
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(tempfile.mkdtemp(dir="."))
        self.settings, self.options = {}, []
        if os.getenv("BFDEDUP_REDIS"):
            import redis
            self.redis = redis.Redis.from_url("redis://" + os.environ["BFDEDUP_REDIS"])
            self.addCleanup(self.redis.close)
            self.redis.flushall()
        else:
            os.environ["BFDEDUP_LOCAL"] = os.path.abspath("seen.bf")

    def serve(self, pages):
        self.site = Website(pages)
        self.addCleanup(self.site.close)

    def use_jobdir(self):
        self.settings["JOBDIR"] = "job"

    def use_shared_queue(self):
        self.settings.update(
            SCHEDULER=os.getenv("SHARED_SCHEDULER", "project.SharedScheduler"),
            SCHEDULER_PERSIST=True, REDIS_URL="redis://" + os.environ["BFDEDUP_REDIS"])

    def use_cable(self, timeout):
        self.cable = Cable()
        self.addCleanup(self.cable.close)
        self.options += ["--timeout", timeout]
        if "REDIS_URL" in self.settings:
            self.settings["REDIS_URL"] = f"redis://{self.cable.address}"
        else:
            self.options += ["--redis", self.cable.address]

    def start(self, spider="site", code="", command=("crawl",), **settings):
        settings = {"BFDEDUP_OPTIONS": self.options, **self.settings, **settings}
        crawl = Crawl(self.site, command, spider, code, settings)
        self.addCleanup(crawl.kill)
        return crawl

    def finish(self, *arguments, **settings):
        """Runs a crawl to its end, and returns the site's log."""
        self.last = self.start(*arguments, **settings).wait()
        self.assert_ended(self.last, "finished")
        return self.site.take_log()

    def interrupt(self, count, signal_number, *arguments, **settings):
        """Signals a crawl at that request, and returns the site's log."""
        crawl = self.start(*arguments, **settings)
        self.site.after(count, lambda: os.kill(crawl.process.pid, signal_number))
        self.assertNotEqual(crawl.wait().reason, "finished")
        return self.site.take_log()

    def assert_ended(self, crawl, reason):
        self.assertEqual(crawl.reason, reason, crawl.log[-6000:])
        self.assertNotRegex(crawl.log, r"Error caught on signal|Error while|close failure")

    def assert_each_once(self, log, paths):
        self.assertEqual(sorted(log.elements()), sorted(paths))

    def assert_resumed(self, log, most_repeats):
        self.assertEqual(sorted(log), sorted(self.site.pages))
        self.assertLessEqual(sum(log.values()) - len(log), most_repeats)

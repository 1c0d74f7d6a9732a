"""DupeFilter, for Scrapy's scheduler and scrapy-redis's.

A request stays remembered only if it was answered, or waits in a saved queue. This file gives the
verdicts; _saved.py keeps that promise where there is such a queue, and _held.py where there is not.
"""

from __future__ import annotations

from typing import Any, TypeVar

from ._coprocess import logger
from ._crawl import Crawl, Outcome, crawl_of, scheduler_of
from ._held import HeldRequests
from ._ledger import JobLedger, RedisLedger
from ._saved import SavedRequests
from ._spider_filter import SpiderFilter

_Filter = TypeVar("_Filter", bound="DupeFilter")


class DupeFilter:
    """For Scrapy: DUPEFILTER_CLASS = "bfdedup.DupeFilter". The setting BFDEDUP_OPTIONS holds
    bfdedup's options, as a list or as one string in the shell's quoting, and BFDEDUP_FINGERPRINT
    says what a request is known by."""

    _has_shared_queue = False

    def __init__(self, crawler: Any) -> None:
        self._crawler = crawler
        self._seen = SpiderFilter(crawler, self._has_shared_queue)
        self._held = HeldRequests(self._seen, can_hold=not self._has_shared_queue)
        self._crawl: Crawl | None = None
        self._saved: SavedRequests | None = None
        self._ledger: JobLedger | RedisLedger | None = None
        self._has_logged = False
        folder = crawler.settings.get("JOBDIR")
        if folder and getattr(crawler, "engine", None) and not self._has_shared_queue:
            self._ledger = JobLedger(folder)

    @classmethod
    def from_crawler(cls: type[_Filter], crawler: Any) -> _Filter:
        return cls(crawler)

    @classmethod
    def from_spider(cls: type[_Filter], spider: Any) -> _Filter:
        """For scrapy-redis's scheduler, which neither opens nor closes its filter."""
        from scrapy import signals

        # A subclass's __init__ may take only the crawler.
        dupefilter = cls.__new__(cls)
        dupefilter._has_shared_queue = True
        cls.__init__(dupefilter, spider.crawler)
        dupefilter.open()
        spider.crawler.signals.connect(dupefilter.close, signals.spider_closed)
        return dupefilter

    def open(self) -> None:
        self._seen.open()
        scheduler = scheduler_of(self._crawler)
        if scheduler is None or self._crawl:
            return
        self._crawl = crawl_of(self._crawler)
        self._crawl.on_end.append(self._on_end)
        self._crawl.on_rest.append(lambda: self._settle(has_finished=True))
        if self._has_shared_queue and RedisLedger.suits(scheduler):
            self._ledger = RedisLedger(scheduler, self._seen.wait_for_store)
        if self._ledger:
            self._saved = SavedRequests(self._crawler, self._seen, self._held, self._ledger)
            if isinstance(self._ledger, JobLedger):
                self._saved.repair_job(self._ledger)
        elif not self._has_shared_queue:
            from scrapy import signals
            self._crawler.signals.connect(self._on_schedule, signals.request_scheduled)

    def request_seen(self, request: Any) -> bool:
        if not self._crawl:
            return self._seen.ask(b"add", [self._seen.key(request)]) != [b"new"]
        if self._saved and request is self._saved.restored:
            return False
        with self._crawl.stopping_on_error(self._seen):
            if not self._crawl.is_stopped:
                return not self._accept(self._crawl, request)
        return False

    def log(self, request: Any, spider: Any) -> None:
        if self._crawler.settings.getbool("DUPEFILTER_DEBUG"):
            logger.debug("Filtered duplicate request: %s", request, extra={"spider": spider})
        elif not self._has_logged:
            logger.debug("Filtered duplicate request: %s. Only this first one is logged, unless "
                         "DUPEFILTER_DEBUG is set", request, extra={"spider": spider})
        self._has_logged = True
        self._crawler.stats.inc_value("dupefilter/filtered")

    def clear(self) -> None:
        """Drops the filter. scrapy-redis calls this when it empties its queue."""
        self._held.clear()
        if self._saved and isinstance(self._ledger, RedisLedger):
            self._saved.clear()
            self._ledger.clear()
        self._seen.drop()

    def close(self, reason: str = "") -> None:
        if self._crawl and not self._crawl.is_stopped:
            self._settle(self._crawl.has_finished(reason))
        if self._crawl and self._ledger:
            self._ledger.close(is_queue_whole=not self._crawl.is_stopped)
            self._ledger = None
        self._seen.close()

    def _accept(self, crawl: Crawl, request: Any) -> bool:
        key = self._seen.key(request)
        [verdict] = self._seen.ask(b"claim", [key])
        is_claimed = verdict == b"new"
        if not is_claimed and not self._seen.is_respelled_redirect(request):
            if self._saved and verdict == b"busy":
                self._saved.ask_later(request)
            return False
        if self._saved:
            self._saved.add(request, key, is_claimed)
        elif self._has_shared_queue:  # of a kind that has no room for a ledger
            self._seen.ask(b"done", [key] if is_claimed else [])
        else:
            self._held.add(key, map(self._seen.key, crawl.sources(request)), is_claimed)
        return True

    def _on_schedule(self, request: Any) -> None:
        """An unfiltered request is not remembered, but may be the way to others that are."""
        if request.dont_filter and self._crawl:
            sources = map(self._seen.key, self._crawl.sources(request))
            self._held.add(self._seen.key(request), sources, is_claimed=False)

    def _on_end(self, request: Any, outcome: Outcome) -> None:
        with crawl_of(self._crawler).stopping_on_error(self._seen):
            if self._saved:
                self._saved.end(request, outcome)
            else:
                self._held.end(self._seen.key(request), outcome)

    def _settle(self, has_finished: bool) -> None:
        with crawl_of(self._crawler).stopping_on_error(self._seen):
            coming_again = self._held.settle(has_finished)
            if self._saved:
                self._saved.settle(coming_again)

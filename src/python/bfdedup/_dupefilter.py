"""DupeFilter, for Scrapy's scheduler and scrapy-redis's.

A request stays remembered only if it was answered, or waits in a saved queue. This file gives the
verdicts; _saved.py keeps that promise where there is such a queue, and _held.py where there is not.
"""

from __future__ import annotations

from typing import Any, TypeVar

from ._coprocess import logger
from ._crawl import Crawl, crawl_of, slot_of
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
        self._job = None if self._has_shared_queue else JobLedger.of(crawler)
        self._crawl: Crawl | None = None
        self._requests: HeldRequests | SavedRequests | None = None
        # What the scheduler is taking in. A subclass may ask about an altered copy of it.
        self._offered: Any = None
        self._is_accepted = False
        self._has_logged = False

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
        slot = slot_of(self._crawler)
        if not slot or self._crawl:
            return
        self._crawl = crawl_of(self._crawler)
        scheduler = slot.scheduler
        self._enqueue = scheduler.enqueue_request
        ledger = RedisLedger.of(scheduler, self._seen) if self._has_shared_queue else self._job
        if self._has_shared_queue and not ledger:
            return  # the queue is of an unknown kind, and is trusted to keep its requests
        requests: HeldRequests | SavedRequests = HeldRequests(self._crawl, self._seen)
        if ledger:
            requests = SavedRequests(self._crawler, self._seen, ledger, self._offer)
            self._enqueue = ledger.patient(self._enqueue)
        self._requests = requests
        self._crawl.listen(self._seen, requests.end, requests.settle)
        scheduler.enqueue_request = self._enqueue_request
        if isinstance(requests, SavedRequests):
            requests.open()

    def request_seen(self, request: Any) -> bool:
        if self._is_accepted:
            return False
        key = self._seen.key(request)
        if self._requests and self._offered is not None:
            self._is_accepted = self._accept(self._requests, self._offered, key)
            return not self._is_accepted
        if not self._crawl:
            return self._seen.ask(b"add", [key]) != [b"new"]
        with self._crawl.stopping_on_error(self._seen):
            return not self._crawl.is_stopped and self._seen.ask(b"add", [key]) != [b"new"]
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
        if self._requests:
            self._requests.clear()
        self._seen.drop()

    def close(self, reason: str = "") -> None:
        requests, self._requests = self._requests, None
        if requests and self._crawl:
            with self._crawl.stopping_on_error(self._seen):
                if not self._crawl.is_stopped:
                    requests.settle(self._crawl.has_finished(reason))
        if isinstance(requests, SavedRequests):
            requests.close()
        self._seen.close()

    def _enqueue_request(self, request: Any) -> bool:
        """Comes between the engine and the scheduler. Once the crawl is stopped, the page that
        gave the request is not finished with, and so gives it again in the next run."""
        crawl = crawl_of(self._crawler)
        with crawl.stopping_on_error(self._seen):
            if self._requests and not crawl.is_stopped:
                # An unfiltered request is not remembered, but may lead to others that are.
                if request.dont_filter:
                    self._requests.add(request, self._seen.key(request), is_claimed=False)
                return self._offer(request, is_accepted=False)
        return False

    def _offer(self, request: Any, is_accepted: bool) -> bool:
        self._offered, self._is_accepted = request, is_accepted
        try:
            return bool(self._enqueue(request))
        finally:
            self._offered, self._is_accepted = None, False

    def _accept(self, requests: HeldRequests | SavedRequests, request: Any, key: str) -> bool:
        if self._has_shared_queue or requests.has_claimed(key):
            [verdict] = self._seen.ask(b"claim", [key])
        else:
            verdict = self._seen.claim_patiently(key)
        if verdict == b"new" or self._seen.is_respelled_redirect(request, key):
            requests.add(request, key, is_claimed=verdict == b"new")
            return True
        if verdict == b"busy" and isinstance(requests, SavedRequests):
            requests.ask_later(request)
        return False

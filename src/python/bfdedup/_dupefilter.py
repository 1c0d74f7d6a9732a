"""DupeFilter, for Scrapy's scheduler and scrapy-redis's.

A request stays remembered only on a proof from _crawl.py, or while it waits in a saved queue. This
file gives the verdicts; _saved.py keeps that promise where there is such a queue, and _held.py
where there is not.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ._coprocess import logger
from ._crawl import Crawl, Visit, crawl_of
from ._held import HeldRequests
from ._ledger import JobLedger, RedisLedger
from ._saved import SavedRequests
from ._scrapy import engine_of, slot_of
from ._spider_filter import SpiderFilter


@dataclass
class _Offer:
    """What the scheduler is taking in. A subclass may ask about an altered copy of the request."""

    request: Any
    sources: list[Visit]
    is_accepted: bool
    key: str = ""


class DupeFilter:
    """For Scrapy: DUPEFILTER_CLASS = "bfdedup.DupeFilter". The setting BFDEDUP_OPTIONS holds
    bfdedup's options, as a list or as one string in the shell's quoting, and BFDEDUP_FINGERPRINT
    says what a request is known by."""

    _has_shared_queue = False

    def __init__(self, crawler: Any) -> None:
        self._crawler = crawler
        self._seen = SpiderFilter.of(crawler, self._has_shared_queue)
        self._job = JobLedger.of(crawler) if engine_of(crawler) else None
        self._crawl: Crawl | None = None
        self._held = HeldRequests(self._seen)
        self._saved: SavedRequests | None = None
        self._offer: _Offer | None = None
        self._has_logged = False

    @classmethod
    def from_crawler(cls, crawler: Any) -> DupeFilter:
        return cls(crawler)

    @classmethod
    def from_spider(cls, spider: Any) -> DupeFilter:
        """For scrapy-redis's scheduler, which neither opens nor closes its filter."""
        # A subclass's __init__ may take only the crawler.
        dupefilter = cls.__new__(cls)
        dupefilter._has_shared_queue = True
        cls.__init__(dupefilter, spider.crawler)
        dupefilter.open()
        return dupefilter

    def open(self) -> None:
        self._seen.open()
        if self._crawl or not slot_of(self._crawler):
            return
        crawl = self._crawl = crawl_of(self._crawler)
        self._enqueue, crawl.enqueue = crawl.enqueue, self._enqueue_request
        if ledger := self._job or RedisLedger.of(crawl.engine.scheduler, self._seen):
            self._enqueue = ledger.patient(self._enqueue)
            self._saved = SavedRequests(self._crawler, self._seen, self._held, ledger,
                                        self._enqueue_request)
        crawl.listen(self._seen, self._saved or self._held)

    def request_seen(self, request: Any) -> bool:
        key = self._seen.key(request)
        if not self._crawl:
            return self._seen.ask(b"add", [key]) != [b"new"]
        if self._offer:
            return not (self._offer.is_accepted or self._accept(self._offer, key))
        # It is not the scheduler that asks, so nothing may ever prove the request.
        with self._crawl.stopping_on_error(self._seen):
            if self._crawl.is_stopped or self._held.claim(key, is_patient=True) != b"new":
                return True
            self._held.add(request, key, True, self._crawl.sources(request))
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
        (self._saved or self._held).clear()
        self._seen.drop()

    def close(self, reason: str = "") -> None:
        """In a crawl, the filter stays open until the items are stored."""
        if self._job and self._crawl:
            self._job.is_queue_whole = not self._crawl.is_stopped
        if not self._crawl:
            self._seen.close()

    def _enqueue_request(self, request: Any, sources: list[Visit], is_saved: bool = False) -> bool:
        """Comes between the engine and the scheduler. Once the crawl is stopped, the page that
        gave the request is not finished with, and so gives it again in the next run."""
        crawl = crawl_of(self._crawler)
        with crawl.stopping_on_error(self._seen):
            if crawl.is_stopped:
                return False
            if self._saved and not is_saved:
                self._saved.give_number(request)
            offer = self._offer = _Offer(request, sources, is_accepted=is_saved)
            try:
                is_queued = bool(self._enqueue(request, sources))
            finally:
                self._offer = None
            key = offer.key or self._seen.key(request)
            # One that passed unasked, as a retry does, is not remembered, but needs a proof too.
            if is_queued and not offer.is_accepted:
                (self._saved or self._held).add(request, key, False, sources)
            if earlier := self._earlier_keys(offer):
                is_same_page = is_queued and self._seen.is_among(key, earlier)
                sources[0].target = None if is_same_page else key
            return is_queued
        return False

    def _accept(self, offer: _Offer, key: str) -> bool:
        request, offer.key = offer.request, key
        verdict = self._held.claim(key, is_patient=not self._has_shared_queue)
        # After a redirect such as that from /dir to /dir/, the filter knows a page not yet fetched.
        urls = [url.partition("#")[0] for url in request.meta.get("redirect_urls", ())]
        is_respelled = bool(urls) and request.url.partition("#")[0] not in urls
        offer.is_accepted = verdict == b"new" or (
            is_respelled and self._seen.is_among(key, self._earlier_keys(offer)))
        if offer.is_accepted:
            (self._saved or self._held).add(request, key, verdict == b"new", offer.sources)
        elif verdict == b"busy" and self._saved:
            self._saved.ask_later(request, key)
        return offer.is_accepted

    def _earlier_keys(self, offer: _Offer) -> list[str]:
        """Of the request that it replaces, if any, and of the redirects that led to that."""
        if not offer.sources or offer.sources[0].replacement is not offer.request:
            return []
        replaced = offer.sources[0].request
        urls = [*replaced.meta.get("redirect_urls", ()), replaced.url]
        return [self._seen.key(replaced.replace(url=url)) for url in urls]

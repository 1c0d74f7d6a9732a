"""DeltaFetch, the spider middleware for crawls that repeat.

A page that is remembered is not read again, and neither are its links. So a page that gave both
items and links is remembered only when those links, and theirs in turn, have been answered too.
"""

from __future__ import annotations

import uuid
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ._coprocess import logger
from ._crawl import Outcome, crawl_of
from ._dupefilter import DupeFilter
from ._spider_filter import SpiderFilter

# In a request's meta, where it survives redirects, retries and queues: its first key, and the id
# of the page that gave it.
_ORIGIN = "bfdedup_origin"

_Middleware = TypeVar("_Middleware", bound="DeltaFetch")


@dataclass
class _Page:
    keys: set[str]
    source_id: str | None
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    open_count: int = 1  # itself, and its links that have not ended
    has_items: bool = False
    has_failed: bool = False  # itself, one of its items, or a page that it led to


class DeltaFetch:
    """For Scrapy: SPIDER_MIDDLEWARES = {"bfdedup.DeltaFetch": 100}. It skips a request whose page
    gave items before, and takes the settings that DupeFilter takes."""

    def __init__(self, crawler: Any) -> None:
        from scrapy import signals
        from scrapy.utils.misc import load_object

        self._crawler = crawler
        has_neighbour = issubclass(load_object(crawler.settings["DUPEFILTER_CLASS"]), DupeFilter)
        uses_scrapy_redis = hasattr(load_object(crawler.settings["SCHEDULER"]), "flush")
        self._seen = SpiderFilter(crawler, uses_scrapy_redis,
                                  "deltafetch" if has_neighbour else "", is_cleared=False)
        self._seen.open()
        self._in_flight: dict[Any, _Page] = {}  # by request
        self._open_pages: dict[str, _Page] = {}  # by id
        crawler.signals.connect(self._on_open, signals.spider_opened)
        crawler.signals.connect(self._on_close, signals.spider_closed)
        crawler.signals.connect(self._on_item, signals.item_scraped)
        crawler.signals.connect(self._on_item_error, signals.item_error)
        crawler.signals.connect(self._on_drop, signals.request_dropped)

    @classmethod
    def from_crawler(cls: type[_Middleware], crawler: Any) -> _Middleware:
        return cls(crawler)

    def process_start_requests(self, start_requests: Iterable[Any],
                               spider: Any = None) -> Iterator[Any]:
        """Before Scrapy 2.13."""
        return (output for output in start_requests if self._passes(output, None))

    async def process_start(self, start: AsyncIterable[Any]) -> AsyncIterator[Any]:
        async for output in start:
            if self._passes(output, None):
                yield output

    def process_spider_output(self, response: Any, result: Iterable[Any],
                              spider: Any = None) -> Iterator[Any]:
        return (output for output in result if self._passes(output, response))

    async def process_spider_output_async(self, response: Any, result: AsyncIterable[Any],
                                          spider: Any = None) -> AsyncIterator[Any]:
        async for output in result:
            if self._passes(output, response):
                yield output

    def _passes(self, request: Any, response: Any) -> bool:
        from scrapy.http import Request

        if not isinstance(request, Request):
            return True
        key = self._key(request)
        if not request.dont_filter and request.meta.get("deltafetch_enabled", True):
            if self._has(key):
                logger.debug("Skipped a page that gave items before: %s", request)
                self._crawler.stats.inc_value("deltafetch/skipped")
                return False
        source = None if response is None else self._page(response.request)
        if source:
            source.open_count += 1
        request.meta[_ORIGIN] = key, source and source.id
        return True

    def _key(self, request: Any) -> str:
        key = request.meta.get("deltafetch_key")
        if not key:
            return self._seen.key(request)
        text = key.decode(errors="backslashreplace") if isinstance(key, bytes) else str(key)
        return text.replace("\n", "\\n").replace("\0", "\\0")

    def _has(self, key: str) -> bool:
        crawl = crawl_of(self._crawler)
        with crawl.stopping_on_error(self._seen):
            return not crawl.is_stopped and self._seen.ask(b"has", [key]) == [b"seen"]
        return False

    def _page(self, request: Any) -> _Page:
        if request not in self._in_flight:
            key = self._key(request)
            first_key, source_id = request.meta.get(_ORIGIN, (key, None))
            page = self._in_flight[request] = _Page({first_key, key}, source_id)
            self._open_pages[page.id] = page
        return self._in_flight[request]

    def _on_open(self) -> None:
        crawl_of(self._crawler).listen(self._seen, self._on_end, self._settle)

    def _on_close(self, reason: str) -> None:
        self._settle(crawl_of(self._crawler).has_finished(reason))
        self._seen.close()

    def _on_item(self, response: Any) -> None:
        if getattr(response, "request", None):
            self._page(response.request).has_items = True

    def _on_item_error(self, response: Any) -> None:
        if getattr(response, "request", None):
            self._fail(self._page(response.request))

    def _on_drop(self, request: Any) -> None:
        """A duplicate is the care of the page that gave it first."""
        if not crawl_of(self._crawler).is_stopped:
            self._close_one(self._open_pages.get(request.meta.get(_ORIGIN, (None, ""))[1]))

    def _on_end(self, request: Any, outcome: Outcome) -> None:
        if outcome is not Outcome.REPLACED:
            page = self._page(request)
            del self._in_flight[request]
            if outcome is Outcome.FAILED:
                self._fail(page)
            self._close_one(page)

    def _fail(self, page: _Page | None) -> None:
        while page and not page.has_failed:
            page.has_failed = True
            page = self._open_pages.get(page.source_id or "")

    def _close_one(self, page: _Page | None) -> None:
        while page:
            page.open_count -= 1
            if page.open_count > 0:
                return
            self._remember(self._open_pages.pop(page.id, page))
            page = self._open_pages.get(page.source_id or "")

    def _settle(self, has_finished: bool) -> None:
        """The open pages' links ended unseen: in another worker, or dropped by a middleware."""
        while has_finished and self._open_pages:
            self._remember(self._open_pages.popitem()[1])

    def _remember(self, page: _Page) -> None:
        crawl = crawl_of(self._crawler)
        if page.has_items and not page.has_failed and not crawl.is_stopped:
            with crawl.stopping_on_error(self._seen):
                self._seen.ask(b"add", page.keys)
                self._crawler.stats.inc_value("deltafetch/stored")

"""DeltaFetch, the spider middleware for crawls that repeat.

A page that is remembered is not read again, and neither are its links. So a page that gave both
items and links is remembered only when those links, and theirs in turn, have a proof too.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from ._coprocess import Error, logger
from ._crawl import Visit, crawl_of
from ._dupefilter import DupeFilter
from ._graph import Graph
from ._scrapy import OutputFilter, close_soon
from ._spider_filter import SpiderFilter

# In a request's meta, where it survives queues: the keys of the redirects that led to it.
_EARLIER_KEYS = "bfdedup_earlier_keys"


class DeltaFetch(OutputFilter):
    """For Scrapy: SPIDER_MIDDLEWARES = {"bfdedup.DeltaFetch": 100}. It skips a request whose page
    gave items before, and takes the settings that DupeFilter takes."""

    def __init__(self, crawler: Any) -> None:
        from scrapy import signals
        from scrapy.exceptions import NotConfigured
        from scrapy.utils.misc import load_object

        settings = crawler.settings
        if not settings.getbool("DELTAFETCH_ENABLED", True):
            raise NotConfigured
        self._crawler = crawler
        has_neighbour = issubclass(load_object(settings["DUPEFILTER_CLASS"]), DupeFilter)
        uses_scrapy_redis = hasattr(load_object(settings["SCHEDULER"]), "flush")
        self._seen = SpiderFilter.of(crawler, uses_scrapy_redis,
                                     "deltafetch" if has_neighbour else "", is_for_deltafetch=True)
        argument = str(getattr(crawler.spider, "deltafetch_reset", None)).lower()
        if settings.getbool("DELTAFETCH_RESET") or argument not in ("none", "false", "0", ""):
            self._seen.drop()
        self._seen.open()
        self._clear()
        crawler.signals.connect(self._on_open, signals.spider_opened)

    @classmethod
    def from_crawler(cls, crawler: Any) -> DeltaFetch:
        return cls(crawler)

    def end(self, visit: Visit) -> Callable[[bool], object]:
        key = self._key(visit.request)
        if key not in self._graph.sources:  # another process has scheduled it
            self._graph.add(key, [])
        item_keys = self._keys(visit.request) if visit.has_items else []
        return partial(self._conclude, key, item_keys, bool(visit.replacement))

    def settle(self, has_finished: bool) -> None:
        again = self._graph.coming_again()
        for key in self._unremembered.keys() - again:
            self._remember(key)
        self._seen.forget(again & self._with_items - self._unremembered.keys())
        # A redirect that was dropped as a duplicate would lead to its items next time.
        while found := {key for key, target in self._graph.redirects
                        if target in self._with_items and key not in self._with_items}:
            self._with_items |= found
            self._seen.ask(b"add", found - again)
        self._clear()

    def _clear(self) -> None:
        self._graph = Graph(self._seen)
        self._with_items: set[str] = set()
        self._with_links: set[str] = set()
        self._unremembered: dict[str, list[str]] = {}  # all the keys of each page with items

    def _passes(self, request: Any, response: Any) -> bool:
        crawl = crawl_of(self._crawler)
        if (not isinstance(request, crawl.request_class) or request.dont_filter
                or not request.meta.get("deltafetch_enabled", True) or crawl.is_stopped):
            return True
        with crawl.stopping_on_error(self._seen):
            if self._seen.seen_of([self._key(request)]):
                logger.debug("Skipped a page that gave items before: %s", request)
                self._crawler.stats.inc_value("deltafetch/skipped")
                return False
        return True

    def _key(self, request: Any) -> str:
        key = request.meta.get("deltafetch_key")
        if not key:
            return self._seen.key(request)
        text = key.decode(errors="backslashreplace") if isinstance(key, bytes) else str(key)
        return text.replace("\n", "\\n").replace("\0", "\\0")

    def _keys(self, request: Any) -> list[str]:
        return [*request.meta.get(_EARLIER_KEYS, ()), self._key(request)]

    def _on_open(self) -> None:
        try:
            crawl = crawl_of(self._crawler)
        except Error as error:  # which Scrapy would only log
            logger.error("Stopping the crawl: %s", error)
            close_soon(self._crawler, str(error))
        else:
            self._enqueue, crawl.enqueue = crawl.enqueue, self._enqueue_request
            crawl.listen(self._seen, self)

    def _enqueue_request(self, request: Any, sources: list[Visit]) -> bool:
        replaced = sources[0].request if sources and sources[0].replacement is request else None
        request.meta[_EARLIER_KEYS] = self._keys(replaced) if replaced else []
        key = self._key(request)
        source_keys = {source.request and self._key(source.request) for source in sources}
        if is_queued := self._enqueue(request, sources):
            self._graph.add(key, source_keys)
            self._with_links |= source_keys - {key}
        with crawl_of(self._crawler).stopping_on_error(self._seen):
            if replaced and not (is_queued and self._seen.is_among(key, self._keys(replaced))):
                self._graph.redirects.add((self._key(replaced), key))
        return is_queued

    def _conclude(self, key: str, item_keys: list[str], is_replaced: bool, has_proof: bool) -> None:
        self._graph.conclude(key, None, has_proof)
        if has_proof and not is_replaced:
            self._graph.answered.add(key)
        if has_proof and item_keys:
            self._with_items.update(item_keys)
            self._unremembered.setdefault(key, []).extend(item_keys)
            if key not in self._with_links and self._graph.unproven[key] <= 0:
                self._remember(key)

    def _remember(self, key: str) -> None:
        self._seen.ask(b"add", set(self._unremembered.pop(key)))
        self._crawler.stats.inc_value("deltafetch/stored")

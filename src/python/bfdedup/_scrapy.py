"""All that the package needs of Scrapy's private parts, because no public hook gives it.

No signal marks the end of a request, of a callback or of the pipelines, and a duplicate filter has
no public way to the scheduler, nor to become a middleware. Every part is looked up before the first
request, so that a Scrapy that lacks one is refused.
"""

from __future__ import annotations

import inspect
import io
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from ._coprocess import Error


@contextmanager
def _refusing_unknown_scrapy() -> Iterator[None]:
    try:
        yield
    except (AttributeError, LookupError, ImportError) as error:
        import scrapy

        raise Error(f"bfdedup cannot follow the requests of Scrapy {scrapy.__version__}, and so "
                    f"could lose pages: {error!r}") from error


def engine_of(crawler: Any) -> Any:
    """None before a crawl starts, as in a project's unit tests."""
    with suppress(RuntimeError):  # since Scrapy 2.18
        return crawler.engine


def slot_of(crawler: Any) -> Any:
    """None unless a spider is open."""
    engine = engine_of(crawler)
    with _refusing_unknown_scrapy():
        return engine and (engine._slot if hasattr(engine, "_slot") else engine.slot)  # before 2.13


def close_soon(crawler: Any, reason: str) -> None:
    """The engine cannot be closed from within its own calls."""
    from scrapy.utils.defer import deferred_from_coro
    from scrapy.utils.reactor import CallLaterOnce  # which also works without a reactor

    def close() -> None:
        if engine.spider and hasattr(engine, "close_spider_async"):  # since Scrapy 2.14
            deferred_from_coro(engine.close_spider_async(reason=reason))
        elif engine.spider:
            engine.close_spider(engine.spider, reason)

    engine = crawler.engine
    engine.pause()
    CallLaterOnce(close).schedule()


def is_only_shown(request: Any) -> bool:
    """Whether it is `scrapy parse`'s, which prints what the callback gives, and keeps nothing."""
    return "_callback" in request.meta and "_depth" in request.meta


def _watch_method(owner: Any, name: str, on_end: Callable[[Any], object]) -> None:
    """Passes each call's result to `on_end`, or its exception. Since Scrapy 2.14 the method is a
    coroutine with a longer name."""
    from twisted.python.failure import Failure

    def pass_on(outcome: Any) -> Any:
        on_end(outcome.value if isinstance(outcome, Failure) else outcome)
        return outcome

    async def call(*args: Any, **keywords: Any) -> Any:
        try:
            return pass_on(await method(*args, **keywords))
        except Exception as error:
            raise pass_on(error)

    if inspect.iscoroutinefunction(getattr(owner, name + "_async", None)):
        method = getattr(owner, name + "_async")
        setattr(owner, name + "_async", call)
    else:
        method = getattr(owner, name)
        setattr(owner, name, lambda *args, **keywords: method(*args, **keywords).addBoth(pass_on))


class OutputFilter:
    """A spider middleware, in both the forms that Scrapy may call."""

    def process_spider_output(self, response: Any, result: Iterable[Any],
                              spider: Any = None) -> Iterator[Any]:
        yield from (output for output in result if self._passes(output, response))
        self._on_output_end(response)

    async def process_spider_output_async(self, response: Any, result: AsyncIterable[Any],
                                          spider: Any = None) -> AsyncIterator[Any]:
        async for output in result:
            if self._passes(output, response):
                yield output
        self._on_output_end(response)

    def _passes(self, output: Any, response: Any) -> bool:
        return True

    def _on_output_end(self, response: Any) -> None:
        pass


class Engine:
    """`on_result(handle, result, request)` gets what the downloader made of each request, and must
    call `handle`, whose Deferred fires when Scrapy has finished with it. `on_download` gets the
    outcome of each request that goes round the scheduler, as a media pipeline's does. The spider
    middleware `inner` goes next to the spider, and `outer` next to the engine."""

    def __init__(self, crawler: Any, on_result: Callable[..., Any],
                 on_download: Callable[[Any], object], inner: object, outer: object) -> None:
        engine, slot = crawler.engine, slot_of(crawler)
        with _refusing_unknown_scrapy():
            self.scheduler = slot.scheduler
            self.wake = slot.nextcall.schedule
            self.sinks = Sinks(crawler)
            self._slot = slot

            _watch_method(engine, "download", on_download)
            handle = engine._handle_downloader_output
            engine._handle_downloader_output = lambda *outcome: on_result(handle, *outcome)

            middlewares = engine.scraper.spidermw
            middlewares._add_middleware(outer)
            for name in "process_spider_output", "process_spider_exception":
                middlewares.methods[name].append(middlewares.methods[name].popleft())
            middlewares._add_middleware(inner)

    def has_start_requests(self) -> bool:
        """Only before Scrapy 2.13, which gave them a mark of their own."""
        return getattr(self._slot, "start_requests", None) is not None


class Sinks:
    """The pipelines and the feeds. Some store an item at once, and others only at the close."""

    def __init__(self, crawler: Any) -> None:
        from scrapy import signals
        from scrapy.exporters import CsvItemExporter, JsonLinesItemExporter
        from scrapy.extensions.feedexport import FeedExporter, FileFeedStorage, StdoutFeedStorage

        self._crawler = crawler
        self._prompt_storages = FileFeedStorage, StdoutFeedStorage
        self._prompt_exporters = CsvItemExporter, JsonLinesItemExporter
        self._feeds = [extension for extension in crawler.extensions.middlewares
                       if isinstance(extension, FeedExporter) and extension.slots is not None]
        self._feed_count = len(crawler.settings.getdict("FEEDS"))
        for feed in self._feeds:  # `store` calls it instead, to see whether it fails
            if inspect.iscoroutinefunction(feed.item_scraped):
                raise LookupError("a FeedExporter.item_scraped that is no coroutine")
            crawler.signals.disconnect(feed.item_scraped, signals.item_scraped)

        scraper = crawler.engine.scraper
        self._has_open_pipelines = any(hasattr(pipeline, "close_spider")
                                       for pipeline in scraper.itemproc.middlewares)
        _watch_method(scraper, "close_spider", self._on_closed)

    def store(self, **arguments: Any) -> bool:
        """Takes those of the signal item_scraped, and exports the item. Returns whether it would
        now survive a kill."""
        from pydispatch.robustapply import robustApply

        if sum(len(feed.slots) for feed in self._feeds) < self._feed_count:
            raise Error("Scrapy could not open a feed, so this item's page will come again")
        is_safe = not self._has_open_pipelines
        for feed in self._feeds:
            slots = list(feed.slots)
            robustApply(feed.item_scraped, **arguments)
            for slot in slots:
                if (type(slot.storage) in self._prompt_storages
                        and type(slot.exporter) in self._prompt_exporters
                        and isinstance(slot.file, io.BufferedWriter)):
                    if not slot.file.closed:  # at the end of its batch
                        slot.file.flush()
                elif slot.itemcount:
                    is_safe = False
        return is_safe

    def have_stored_all(self) -> bool:
        """Once the engine has stopped."""
        stats = self._crawler.stats.get_stats()
        stored, failed = (sum(stats[name] for name in stats if name.startswith(prefix))
                          for prefix in ("feedexport/success_count/", "feedexport/failed_count/"))
        batches = sum(slot.batch_id - (not slot.itemcount)
                      for feed in self._feeds for slot in feed.slots)
        return not self._has_open_pipelines and not failed and stored >= batches

    def _on_closed(self, outcome: object) -> None:
        self._has_open_pipelines &= isinstance(outcome, Exception)

"""What DupeFilter and DeltaFetch need of Scrapy's engine: how each request ends, whether the crawl
came to its end, and a way to stop it.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ._coprocess import Error, logger
from ._ledger import LedgerError
from ._spider_filter import SpiderFilter


class Outcome(enum.Enum):
    ANSWERED = enum.auto()  # also with a 404, but not with a status that asks us to come back
    REPLACED = enum.auto()  # by a redirect or a retry, which has been scheduled
    IGNORED = enum.auto()  # by a middleware, such as that for robots.txt
    FAILED = enum.auto()  # for good in this run; also if its callback raised

    @property
    def is_answer(self) -> bool:
        """A retry has an outcome of its own, which comes later and so has the last word."""
        return self in (Outcome.ANSWERED, Outcome.REPLACED)


_OnEnd = Callable[[Any, Outcome], object]
_OnRest = Callable[[bool], object]


def slot_of(crawler: Any) -> Any:
    """It has the scheduler. None if no engine is running, as in a project's unit tests."""
    engine = getattr(crawler, "engine", None)
    return getattr(engine, "_slot", None) or getattr(engine, "slot", None)  # before Scrapy 2.13


def crawl_of(crawler: Any) -> Crawl:
    """Both classes share one, so that neither goes on remembering when the other has stopped."""
    if not hasattr(crawler.engine, "bfdedup_crawl"):
        crawler.engine.bfdedup_crawl = Crawl(crawler)
    crawl: Crawl = crawler.engine.bfdedup_crawl
    return crawl


class Crawl:
    def __init__(self, crawler: Any) -> None:
        from scrapy import signals

        self._crawler = crawler
        self._listeners: list[tuple[SpiderFilter, _OnEnd, _OnRest]] = []
        self._retry_statuses = {int(code) for code in crawler.settings.getlist("RETRY_HTTP_CODES")}
        self._outcomes: dict[Any, Outcome] = {}  # of the requests whose results are being handled
        self._replaced: Any = None
        self._is_idle = False
        self.is_stopped = False  # and then no listener is called

        # No signal marks the end of a request. The engine hands each result to this method.
        self._handle_result = crawler.engine._handle_downloader_output
        crawler.engine._handle_downloader_output = self._watch_result
        crawler.signals.connect(self._on_spider_error, signals.spider_error)
        crawler.signals.connect(self._on_schedule, signals.request_scheduled)
        crawler.signals.connect(self._on_idle, signals.spider_idle)

    def listen(self, seen: SpiderFilter, on_end: _OnEnd, on_rest: _OnRest) -> None:
        """`on_end` gets each request that Scrapy has finished with: its links are scheduled, and
        its items have left the pipelines. `on_rest(True)` is called when the spider has run out
        of work, but stays open to wait for more. An error of `seen` in either stops the crawl."""
        self._listeners.append((seen, on_end, on_rest))

    def has_finished(self, reason: str) -> bool:
        """A spider that has run out of work may close with a reason of its own."""
        return (reason == "finished" or self._is_idle) and not self.is_stopped

    def sources(self, request: Any) -> list[Any]:
        """The requests that may have led to the one that is being scheduled. Without a Referer
        header to tell, that is any whose result is being handled."""
        if self._replaced is not None:
            return [self._replaced]
        referer = (request.headers.get("Referer") or b"").decode(errors="replace")
        # A Referer that is a site's root may be all that the policy reveals of another page.
        if referer.count("/") > 3 or not referer.endswith("/"):
            named = [source for source in self._outcomes if source.url.partition("#")[0] == referer]
            if named:
                return named
        return list(self._outcomes)

    @contextmanager
    def stopping_on_error(self, seen: SpiderFilter) -> Iterator[None]:
        """Scrapy would only log the exception, and go on without the request."""
        try:
            yield
        except Error as error:
            self._stop(error.store if isinstance(error, LedgerError) else seen.store_name(), error)

    def _stop(self, store: str, error: Error) -> None:
        from twisted.internet import reactor

        if not self.is_stopped:
            self.is_stopped = True
            reason = f"bfdedup cannot use {store}"
            logger.error("Stopping the crawl, since %s: %s", reason, error)
            self._crawler.engine.pause()
            # The engine cannot be closed from within its own calls.
            reactor.callLater(0, self._close_spider, reason)

    def _close_spider(self, reason: str) -> None:
        from scrapy.utils.defer import deferred_from_coro

        engine = self._crawler.engine
        if engine.spider and hasattr(engine, "close_spider_async"):  # since Scrapy 2.14
            deferred_from_coro(engine.close_spider_async(reason=reason))
        elif engine.spider:
            engine.close_spider(engine.spider, reason)

    def _watch_result(self, result: Any, request: Any) -> Any:
        from twisted.internet.defer import maybeDeferred

        self._outcomes[request] = self._outcome_of(result)
        self._replaced = request if self._outcomes[request] is Outcome.REPLACED else None
        handled = maybeDeferred(self._handle_result, result, request)
        self._replaced = None
        return handled.addBoth(self._end, request)

    def _outcome_of(self, result: Any) -> Outcome:
        from scrapy.exceptions import IgnoreRequest
        from scrapy.http import Request, Response

        if isinstance(result, Request):
            return Outcome.REPLACED
        if isinstance(result, Response):
            is_answer = result.status < 500 and result.status not in self._retry_statuses
            return Outcome.ANSWERED if is_answer else Outcome.FAILED
        return Outcome.IGNORED if result.check(IgnoreRequest) else Outcome.FAILED

    def _end(self, handled: Any, request: Any) -> Any:
        from twisted.python.failure import Failure

        outcome = self._outcomes.pop(request, Outcome.FAILED)
        self._flush_feeds()
        for seen, on_end, _ in self._listeners:
            with self.stopping_on_error(seen):
                if not self.is_stopped:
                    on_end(request, Outcome.FAILED if isinstance(handled, Failure) else outcome)
        return handled

    def _flush_feeds(self) -> None:
        """Or a kill would lose the items of a page that will not be fetched again."""
        from scrapy.extensions.feedexport import FeedExporter

        for extension in self._crawler.extensions.middlewares:
            for slot in extension.slots if isinstance(extension, FeedExporter) else []:
                if slot.file and not slot.file.closed:
                    slot.file.flush()

    def _on_spider_error(self, response: Any) -> None:
        if getattr(response, "request", None) in self._outcomes:
            self._outcomes[response.request] = Outcome.FAILED

    def _on_schedule(self) -> None:
        self._is_idle = False

    def _on_idle(self) -> None:
        """The first time, other handlers of the signal may still come up with more work."""
        from scrapy.exceptions import DontCloseSpider

        for seen, _, on_rest in self._listeners:
            with self.stopping_on_error(seen):
                if self._is_idle and not self.is_stopped:
                    on_rest(True)
        if self.is_stopped:
            raise DontCloseSpider  # as "finished"
        self._is_idle = self._crawler.engine.spider_is_idle()

"""Finds the proof that a request was answered, for DupeFilter and DeltaFetch. There are three:

- Its callback was seen to run to its end, its links are scheduled, and its items are safe.
- It got a final refusal: a 404 or 410, or one by robots.txt or by a rule against scheduling it.
- It was replaced, as by a redirect, and the replacement has a proof. The listeners follow that up.

Any other end, also one that is unknown here, leaves it without proof, and it must come again.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol
from weakref import WeakKeyDictionary

from ._coprocess import Error, logger
from ._ledger import LedgerError
from ._scrapy import Engine, OutputFilter, close_soon, is_only_shown
from ._spider_filter import SpiderFilter

_FINAL_STATUSES = 404, 410

# Other middlewares raise IgnoreRequest too, as for a ban or a redirect loop.
_FINAL_REFUSALS = "Forbidden by robots.txt", "Filtered offsite request"


@dataclass(eq=False)
class Visit:
    """A request whose result Scrapy is handling. DupeFilter fills in the last two."""

    request: Any
    lacks: set[str]  # the parts of its proof that are still due
    replacement: Any = None
    open_items: int = 0
    has_items: bool = False
    is_held_back: bool = False  # its items are safe only once the crawl has closed
    target: str | None = None  # the key of the page whose proof it needs
    has_held_links: bool = False


# The source of a request that turns up between visits, as when the spider is idle. The spider may
# have collected it from any page.
ANY_PAGE = Visit(None, set())


def _is_final_refusal(error: object) -> bool:
    from scrapy.exceptions import IgnoreRequest

    return isinstance(error, IgnoreRequest) and str(error).startswith(_FINAL_REFUSALS)


class Listener(Protocol):
    def end(self, visit: Visit) -> Callable[[bool], object]:
        """Returns what to tell whether it has a proof, which can be as late as the close."""

    def settle(self, has_finished: bool) -> object:
        """At the close, and when the spider has run out of work but stays open for more."""


def crawl_of(crawler: Any) -> Crawl:
    """Both classes share one, so that neither goes on remembering when the other has stopped."""
    if not hasattr(crawler.engine, "bfdedup_crawl"):
        crawler.engine.bfdedup_crawl = Crawl(crawler)
    crawl: Crawl = crawler.engine.bfdedup_crawl
    return crawl


class _CallbackWatcher(OutputFilter):
    """Next to the spider, where no other middleware can hide an exception."""

    def __init__(self, crawl: Crawl) -> None:
        self._visit_of = crawl.visit_of

    def process_spider_input(self, response: Any, spider: Any = None) -> None:
        if response.status < 500:  # and the callback gets it, not the errback
            self._visit_of(response).lacks.discard("answer")

    def process_spider_exception(self, response: Any, exception: Exception,
                                 spider: Any = None) -> None:
        if type(exception).__name__ == "HttpError" and response.status in _FINAL_STATUSES:
            self._on_output_end(response)  # there is no errback
        else:
            self._visit_of(response).lacks.add("success")

    def _on_output_end(self, response: Any) -> None:
        self._visit_of(response).lacks.discard("callback")


class _OutputWatcher(OutputFilter):
    """Next to the engine, where the output is final."""

    def __init__(self, crawl: Crawl) -> None:
        self._crawl = crawl

    def _passes(self, output: Any, response: Any) -> bool:
        visit = self._crawl.visit_of(response)
        if not isinstance(output, self._crawl.request_class):
            visit.open_items += output is not None
        elif visit.request:
            self._crawl.givers[output] = visit
        return True

    def _on_output_end(self, response: Any) -> None:
        self._crawl.visit_of(response).lacks.discard("output")


class Crawl:
    def __init__(self, crawler: Any) -> None:
        from scrapy import Request, signals

        self._crawler = crawler
        self._listeners: list[tuple[SpiderFilter, Listener]] = []
        self._retry_statuses = {int(code) for code in crawler.settings.getlist("RETRY_HTTP_CODES")}
        self._visits: dict[int, Visit] = {}  # by the id of their result
        self._held_back: list[tuple[SpiderFilter, Callable[[bool], object]]] = []
        self._has_visited = self._is_idle = self._has_finished = False
        self.request_class = Request
        self.givers: WeakKeyDictionary[Any, Visit] = WeakKeyDictionary()  # by link, until scheduled
        self.is_stopped = False  # and then no listener is called

        self.engine = Engine(crawler, self._watch_result, self._on_download,
                             _CallbackWatcher(self), _OutputWatcher(self))
        # A listener may wrap this, which takes a request and the visits that may have led to it.
        enqueue: Callable[[Any], bool] = self.engine.scheduler.enqueue_request
        self.enqueue: Callable[[Any, list[Visit]], bool] = lambda request, _: enqueue(request)
        self.engine.scheduler.enqueue_request = self._watch_enqueue
        crawler.signals.connect(self._on_item, signals.item_scraped)
        crawler.signals.connect(self._on_item_dropped, signals.item_dropped)
        crawler.signals.connect(self._on_error, signals.item_error)
        crawler.signals.connect(self._on_error, signals.spider_error)
        crawler.signals.connect(self._on_idle, signals.spider_idle)
        crawler.signals.connect(self._on_spider_closed, signals.spider_closed)
        crawler.signals.connect(self._close, signals.engine_stopped)

    def listen(self, seen: SpiderFilter, listener: Listener) -> None:
        """An error of `seen` in the listener stops the crawl."""
        self._listeners.append((seen, listener))

    def visit_of(self, result: Any) -> Visit:
        """A stand-in, for an item or a response that did not come from the scheduler."""
        return self._visits.get(id(result)) or Visit(None, set())

    def sources(self, request: Any) -> list[Visit]:
        """A request from an errback, a pipeline or `engine.crawl` may be the work of any visit."""
        if giver := self.givers.pop(request, None):
            return [giver]
        if request.meta.get("is_start_request"):
            return []
        is_late = self._has_visited and not self.engine.has_start_requests()
        return list(self._visits.values()) or ([ANY_PAGE] if is_late else [])

    @contextmanager
    def stopping_on_error(self, seen: SpiderFilter) -> Iterator[None]:
        """Scrapy would only log the exception, and go on without the request."""
        try:
            yield
        except Error as error:
            if not self.is_stopped:
                self.is_stopped = True
                store = error.store if isinstance(error, LedgerError) else seen.store_name()
                logger.error("Stopping the crawl, since bfdedup cannot use %s: %s", store, error)
                close_soon(self._crawler, f"bfdedup cannot use {store}")

    def _tell(self, seen: SpiderFilter, function: Callable[[Any], Any], argument: Any) -> Any:
        with self.stopping_on_error(seen):
            return None if self.is_stopped else function(argument)

    def _watch_result(self, handle: Callable[..., Any], result: Any, request: Any) -> Any:
        from scrapy.http import Response
        from twisted.internet.defer import maybeDeferred

        visit = self._visits[id(result)] = Visit(request, {"answer", "callback", "output"})
        self._has_visited = True
        if is_only_shown(request):
            visit.lacks.add("success")
        elif isinstance(result, self.request_class):
            visit.replacement, visit.lacks, self.givers[result] = result, set(), visit
        elif isinstance(result, Response):
            if result.status in self._retry_statuses:
                visit.lacks.add("success")
            elif result.status in _FINAL_STATUSES:
                visit.lacks.discard("answer")
        elif _is_final_refusal(result.value):
            visit.lacks.clear()
        return maybeDeferred(handle, result, request).addBoth(self._end, id(result), visit)

    def _on_download(self, outcome: Any) -> None:
        """A file that fails does not fail its item, and may be for any visit."""
        status = getattr(outcome, "status", 500)
        if status >= 400 and status not in _FINAL_STATUSES and not _is_final_refusal(outcome):
            for visit in self._visits.values():
                visit.lacks.add("success")

    def _watch_enqueue(self, request: Any) -> bool:
        self._is_idle = False
        sources = self.sources(request)
        try:
            return self.enqueue(request, sources)
        except Exception:
            for source in sources:
                source.lacks.add("success")
            raise

    def _end(self, handled: Any, result_id: int, visit: Visit) -> Any:
        from twisted.python.failure import Failure

        self._visits.pop(result_id, None)
        has_proof = not (visit.lacks or visit.open_items > 0 or isinstance(handled, Failure))
        visit.is_held_back &= has_proof
        for seen, listener in self._listeners:
            conclude = self._tell(seen, listener.end, visit)
            if visit.is_held_back:
                self._held_back.append((seen, conclude))
            else:
                self._tell(seen, conclude, has_proof)
        self.givers.pop(visit.replacement or visit.request, None)
        return handled

    def _on_item(self, response: Any, **arguments: Any) -> None:
        visit = self.visit_of(response)
        visit.is_held_back |= not self.engine.sinks.store(response=response, **arguments)
        visit.open_items -= 1
        visit.has_items = True

    def _on_item_dropped(self, response: Any) -> None:
        self.visit_of(response).open_items -= 1

    def _on_error(self, response: Any) -> None:
        self.visit_of(response).lacks.add("success")

    def _on_idle(self) -> None:
        """The first time, other handlers of the signal may still come up with more work."""
        from scrapy.exceptions import DontCloseSpider

        if self._is_idle and not self._held_back:
            for seen, listener in self._listeners:
                self._tell(seen, listener.settle, True)
        if self.is_stopped:
            raise DontCloseSpider  # as "finished"
        self._is_idle = self._crawler.engine.spider_is_idle()

    def _on_spider_closed(self, reason: str) -> None:
        """A spider that has run out of work may close with a reason of its own."""
        self._has_finished = reason == "finished" or self._is_idle
        if not self._held_back:  # or the feeds, which handle this signal too, must end first
            self._close()

    def _close(self) -> None:
        are_safe = bool(self._held_back) and self.engine.sinks.have_stored_all()
        for seen, conclude in self._held_back:
            self._tell(seen, conclude, are_safe)
        listeners, self._listeners, self._held_back = self._listeners, [], []
        for seen, listener in listeners:
            self._tell(seen, listener.settle, self._has_finished)
            seen.close()

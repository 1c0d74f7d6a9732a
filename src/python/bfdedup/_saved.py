"""The requests of a crawl whose queue is saved, under JOBDIR or by scrapy-redis.

A request is remembered as soon as the ledger has it. Its number there travels through the queue
in its meta, and is taken out again before any middleware sees it. What the queue has lost, and
what failed in an earlier run, is scheduled again from the ledger.

A request that cannot be serialized, as when its callback is a lambda, is held instead. The page
that gave it then stays in the ledger until the crawl has finished.
"""

from __future__ import annotations

import pickle
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ._coprocess import logger
from ._crawl import Outcome, crawl_of, scheduler_of
from ._held import HeldRequests
from ._ledger import POSTPONED, WAITING, JobLedger, RedisLedger
from ._spider_filter import SpiderFilter

_NUMBER = "bfdedup_number"

# The claim of a process that was killed on another machine lapses within this time.
_LAPSE_SECONDS = 15


class SavedRequests:
    """Make it once the scheduler has its queue. It comes between the engine and the scheduler."""

    def __init__(self, crawler: Any, seen: SpiderFilter, held: HeldRequests,
                 ledger: JobLedger | RedisLedger) -> None:
        from scrapy import signals

        self._crawler = crawler
        self._crawl = crawl_of(crawler)
        self._seen = seen
        self._held = held
        self._ledger = ledger
        self._in_flight: dict[Any, int] = {}
        self._with_held_links: set[Any] = set()  # of those in flight
        self._unanswered_keys: list[str] = []
        # Postponed entries that `settle` strikes out, unless the page of that key must come again.
        self._provisional: list[tuple[int, str | None]] = []
        self._busy: list[tuple[int, bytes]] = []
        self._busy_until = 0.0
        self.restored: Any = None  # the request that is coming back, and must pass the filter

        self._scheduler = scheduler = scheduler_of(crawler)
        self._enqueue, scheduler.enqueue_request = scheduler.enqueue_request, self._enqueue_request
        self._dequeue, scheduler.next_request = scheduler.next_request, self._next_request
        crawler.signals.connect(self._on_open, signals.spider_opened)
        crawler.signals.connect(self._on_idle, signals.spider_idle)

    def repair_job(self, ledger: JobLedger) -> None:
        """Makes the queue under JOBDIR agree with its ledger."""
        if not ledger.has_lost_queue and ledger.count_waiting() != len(self._scheduler):
            ledger.adopt(self._drain_queue())
        ledger.open()
        for number, entry in ledger.entries(WAITING) if ledger.has_lost_queue else ():
            if request := self._decode(entry)[0]:
                self._bring_back(request, number, self._enqueue)

    def add(self, request: Any, key: str, is_claimed: bool) -> None:
        request.meta.pop(_NUMBER, None)
        if entry := self._encode(request):
            request.meta[_NUMBER] = self._ledger.put(WAITING, entry)
            if is_claimed:
                self._seen.ask(b"done", [key])
        else:
            sources = self._crawl.sources(request)
            self._with_held_links.update(sources)
            self._held.add(key, map(self._seen.key, sources), is_claimed)

    def ask_later(self, request: Any) -> None:
        """For one that another process has claimed, and may have died before it could save."""
        if entry := self._encode(request, is_accepted=False):
            self._busy.append((self._ledger.put(POSTPONED, entry), entry))
            self._busy_until = time.monotonic() + _LAPSE_SECONDS

    def end(self, request: Any, outcome: Outcome) -> None:
        number = self._in_flight.pop(request, None)
        has_held_links = request in self._with_held_links
        self._with_held_links.discard(request)
        if number is None:
            self._held.end(self._seen.key(request), outcome)
        elif outcome.is_answer and not has_held_links:
            self._ledger.remove(WAITING, number)
        else:
            self._postpone(number, self._seen.key(request), outcome)

    def settle(self, coming_again: set[str]) -> None:
        """Forgetting waits until now, or each further link to a dead page would try it anew."""
        self._seen.forget(self._unanswered_keys)
        for number, key in self._provisional:
            if key not in coming_again:
                self._ledger.remove(POSTPONED, number)
        self._unanswered_keys, self._provisional = [], []

    def clear(self) -> None:
        self._unanswered_keys, self._provisional, self._busy = [], [], []

    def _postpone(self, number: int, key: str, outcome: Outcome) -> None:
        entry = self._ledger.read(WAITING, number)
        new_number = entry and self._ledger.move(WAITING, number, POSTPONED, entry)
        if not outcome.is_answer:
            self._unanswered_keys.append(key)
        if new_number and outcome is not Outcome.FAILED:
            self._provisional.append((new_number, key if outcome.is_answer else None))

    def _enqueue_request(self, request: Any) -> bool:
        """After a stop the page that gave the request stays in the ledger, and gives it again."""
        with self._crawl.stopping_on_error(self._seen):
            if not self._crawl.is_stopped:
                if request.dont_filter and request is not self.restored:
                    self.add(request, self._seen.key(request), is_claimed=False)
                return bool(self._ledger.call(self._enqueue, request))
        return False

    def _next_request(self) -> Any:
        request = None
        with self._crawl.stopping_on_error(self._seen):
            if not self._crawl.is_stopped:
                self._ledger.start_work()
                request = self._ledger.call(self._dequeue)
        if request is not None and _NUMBER in request.meta:
            self._in_flight[request] = request.meta.pop(_NUMBER)
        return request

    def _drain_queue(self) -> Iterator[bytes]:
        while (request := self._dequeue()) is not None:
            request.meta.pop(_NUMBER, None)
            if entry := self._encode(request):
                yield entry

    def _on_open(self) -> None:
        with self._crawl.stopping_on_error(self._seen):
            self._restore(POSTPONED, self._ledger.entries(POSTPONED), self._enqueue_request)

    def _on_idle(self) -> None:
        from scrapy.exceptions import DontCloseSpider

        busy, busy_until = self._busy, self._busy_until
        self._busy = []
        with self._crawl.stopping_on_error(self._seen):
            self._restore(POSTPONED, busy, self._crawler.engine.crawl)
            if not self._in_flight:
                self._restore(WAITING, self._ledger.stop_work(), self._crawler.engine.crawl)
        self._busy_until = busy_until  # asking again does not prolong the wait
        if self._crawl.is_stopped or (self._busy and time.monotonic() < busy_until):
            raise DontCloseSpider

    def _restore(self, table: str, entries: Iterable[tuple[int, bytes]],
                 schedule: Callable[[Any], object]) -> None:
        for number, entry in entries:
            request, is_accepted = self._decode(entry)
            if request and is_accepted:
                if new_number := self._ledger.move(table, number, WAITING, entry):
                    self._bring_back(request, new_number, schedule)
            elif request:
                schedule(request)
                if not self._crawl.is_stopped:
                    self._ledger.remove(table, number)

    def _bring_back(self, request: Any, number: int, schedule: Callable[[Any], object]) -> None:
        request.meta[_NUMBER] = number
        # The filter may have forgotten it, or its worker may have died before that was told.
        is_retry = request.meta.pop("retry_times", None)
        if is_retry or not request.dont_filter:
            self._seen.ask(b"add", [self._seen.key(request)])
        self.restored = request
        schedule(request)
        self.restored = None

    def _encode(self, request: Any, is_accepted: bool = True) -> bytes | None:
        try:
            fields = request.to_dict(spider=self._crawler.spider)
            entry: bytes = self._ledger.serializer.dumps([fields, is_accepted])
        except (ValueError, TypeError, AttributeError, pickle.PicklingError):
            return None
        return entry

    def _decode(self, entry: bytes) -> tuple[Any, bool]:
        from scrapy.utils.request import request_from_dict

        fields, is_accepted = self._ledger.serializer.loads(entry)
        try:
            return request_from_dict(fields, spider=self._crawler.spider), is_accepted
        except ValueError as error:  # its callback is gone
            logger.error("Cannot schedule %s again: %s", fields["url"], error)
            return None, False

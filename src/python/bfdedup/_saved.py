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
from ._crawl import Outcome, crawl_of, slot_of
from ._held import HeldRequests
from ._ledger import POSTPONED, WAITING, JobLedger, RedisLedger
from ._spider_filter import LAPSE_SECONDS, SpiderFilter

_NUMBER = "bfdedup_number"


class SavedRequests:
    """`offer(request, is_accepted)` gives a request to the scheduler. One that is accepted
    already passes the filter unasked."""

    def __init__(self, crawler: Any, seen: SpiderFilter, ledger: JobLedger | RedisLedger,
                 offer: Callable[[Any, bool], bool]) -> None:
        self._crawler = crawler
        self._crawl = crawl_of(crawler)
        self._seen = seen
        self._ledger = ledger
        self._offer = offer
        self._scheduler = slot_of(crawler).scheduler
        self._dequeue = ledger.patient(self._scheduler.next_request)
        self._is_open = False

        self._in_flight: dict[Any, int] = {}
        self._held = HeldRequests(self._crawl, seen)
        self._with_held_links: set[Any] = set()  # of those in flight
        self._unanswered_keys: list[str] = []
        # Postponed entries that `settle` strikes out, unless the page of that key must come again.
        self._provisional: list[tuple[int, str | None]] = []
        self._busy: list[tuple[int, bytes]] = []
        self._busy_until = 0.0

    def open(self) -> None:
        from scrapy import signals

        if isinstance(self._ledger, JobLedger):
            self._repair_job(self._ledger)
        self._scheduler.next_request = self._next_request
        self._crawler.signals.connect(self._on_open, signals.spider_opened)
        self._crawler.signals.connect(self._on_idle, signals.spider_idle)
        self._is_open = True

    def close(self) -> None:
        self._ledger.close(is_queue_whole=self._is_open and not self._crawl.is_stopped)

    def has_claimed(self, key: str) -> bool:
        return self._held.has_claimed(key)

    def add(self, request: Any, key: str, is_claimed: bool) -> None:
        request.meta.pop(_NUMBER, None)
        if entry := self._encode(request):
            request.meta[_NUMBER] = self._ledger.put(WAITING, entry)
            if is_claimed:
                self._seen.ask(b"done", [key])
        else:
            self._with_held_links.update(self._crawl.sources(request))
            self._held.add(request, key, is_claimed)

    def ask_later(self, request: Any) -> None:
        """For one that another process has claimed, and may have died before it could save."""
        if entry := self._encode(request, is_accepted=False):
            self._busy.append((self._ledger.put(POSTPONED, entry), entry))
            self._busy_until = time.monotonic() + LAPSE_SECONDS

    def end(self, request: Any, outcome: Outcome) -> None:
        number = self._in_flight.pop(request, None)
        has_held_links = request in self._with_held_links
        self._with_held_links.discard(request)
        if number is None:
            self._held.end(request, outcome)
        elif outcome.is_answer and not has_held_links:
            self._ledger.remove(WAITING, number)
        else:
            self._postpone(number, self._seen.key(request), outcome)

    def settle(self, has_finished: bool) -> None:
        """Forgetting waits until now, or each further link to a dead page would try it anew."""
        coming_again = self._held.settle(has_finished)
        self._seen.forget(self._unanswered_keys)
        for number, key in self._provisional:
            if key not in coming_again:
                self._ledger.remove(POSTPONED, number)
        self._unanswered_keys, self._provisional = [], []

    def clear(self) -> None:
        self._held.clear()
        self._unanswered_keys, self._provisional, self._busy = [], [], []
        self._ledger.clear()

    def _postpone(self, number: int, key: str, outcome: Outcome) -> None:
        entry = self._ledger.read(WAITING, number)
        new_number = entry and self._ledger.move(WAITING, number, POSTPONED, entry)
        if not outcome.is_answer:
            self._unanswered_keys.append(key)
        if new_number and outcome is not Outcome.FAILED:
            self._provisional.append((new_number, key if outcome.is_answer else None))

    def _next_request(self) -> Any:
        with self._crawl.stopping_on_error(self._seen):
            if not self._crawl.is_stopped:
                self._ledger.start_work()
                request = self._dequeue()
                if request is not None and request not in self._held:
                    if _NUMBER not in request.meta:  # it was queued under another filter
                        self.add(request, self._seen.key(request), is_claimed=False)
                    if _NUMBER in request.meta:
                        self._in_flight[request] = request.meta.pop(_NUMBER)
                return request
        return None

    def _repair_job(self, ledger: JobLedger) -> None:
        """Makes the queue under JOBDIR agree with its ledger."""
        if not ledger.has_lost_queue and ledger.count_waiting() != len(self._scheduler):
            ledger.adopt(self._drain_queue())
        ledger.open()
        for number, entry in ledger.entries(WAITING) if ledger.has_lost_queue else ():
            if request := self._decode(entry)[0]:
                self._bring_back(request, number)
            else:
                ledger.move(WAITING, number, POSTPONED, entry)

    def _drain_queue(self) -> Iterator[bytes]:
        """Gives the requests that the ledger lacks."""
        while (request := self._dequeue()) is not None:
            if not self._ledger.read(WAITING, request.meta.pop(_NUMBER, 0)):
                if entry := self._encode(request):
                    yield entry

    def _on_open(self) -> None:
        with self._crawl.stopping_on_error(self._seen):
            self._restore(POSTPONED, self._ledger.entries(POSTPONED))

    def _on_idle(self) -> None:
        from scrapy.exceptions import DontCloseSpider

        busy, busy_until = self._busy, self._busy_until
        self._busy = []
        with self._crawl.stopping_on_error(self._seen):
            self._restore(POSTPONED, busy)
            if not self._in_flight:
                self._restore(WAITING, self._ledger.stop_work())
        self._busy_until = busy_until  # asking again does not prolong the wait
        if self._crawl.is_stopped or (self._busy and time.monotonic() < busy_until):
            raise DontCloseSpider

    def _restore(self, table: str, entries: Iterable[tuple[int, bytes]]) -> None:
        for number, entry in entries:
            request, is_accepted = self._decode(entry)
            if request and is_accepted:
                if new_number := self._ledger.move(table, number, WAITING, entry):
                    self._bring_back(request, new_number)
            elif request:
                self._schedule(request, is_accepted=False)
                self._ledger.remove(table, number)

    def _bring_back(self, request: Any, number: int) -> None:
        request.meta[_NUMBER] = number
        # The filter may have forgotten it, or its worker may have died before that was told.
        is_retry = request.meta.pop("retry_times", None)
        if is_retry or not request.dont_filter:
            self._seen.ask(b"add", [self._seen.key(request)])
        self._schedule(request, is_accepted=True)

    def _schedule(self, request: Any, is_accepted: bool) -> None:
        if self._offer(request, is_accepted) and self._crawler.engine.running:
            slot_of(self._crawler).nextcall.schedule()  # or an idle engine would sleep for seconds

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

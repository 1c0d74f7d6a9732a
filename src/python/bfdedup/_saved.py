"""The requests of a crawl whose queue is saved, under JOBDIR or by scrapy-redis.

A request is remembered as soon as the ledger has it. Its number there travels through the queue
in its meta, and is taken out again before any middleware sees it. What the queue has lost, and
what ended without proof in an earlier run, is scheduled again from the ledger.

A redirect is postponed with the key of its target, and struck out once that has left the ledger.

A request that cannot be serialized, as when its callback is a lambda, is held instead. The page
that gave it then stays in the ledger until the crawl has finished.
"""

from __future__ import annotations

import pickle
import time
from collections.abc import Callable, Container, Iterable, Iterator
from functools import partial
from typing import Any

from ._coprocess import logger
from ._crawl import Visit, crawl_of
from ._graph import Redirect, unproven_redirects
from ._held import HeldRequests
from ._ledger import POSTPONED, WAITING, JobLedger, RedisLedger
from ._spider_filter import LAPSE_SECONDS, SpiderFilter

_NUMBER = "bfdedup_number"

# Fields of an entry, beside the request's own. Those of version 2.1 have neither.
_KEY = "bfdedup_key"
_TARGET = "bfdedup_target"

# Proving redirects reads the whole ledger, so it waits for as many as that has entries, or these.
_FEWEST_REDIRECTS = 1000


class SavedRequests:
    """`offer(request, sources, is_saved)` gives a request to the scheduler. One that is saved
    already passes the filter unasked."""

    def __init__(self, crawler: Any, seen: SpiderFilter, held: HeldRequests,
                 ledger: JobLedger | RedisLedger, offer: Callable[..., bool]) -> None:
        from scrapy import signals

        self._crawler = crawler
        self._crawl = crawl_of(crawler)
        self._seen = seen
        self._held = held
        self._ledger = ledger
        self._offer = offer
        self._in_flight: dict[Any, int] = {}
        self._redirect_count = self._doubt_count = 0  # since and at the last proving
        self._unproven_keys: set[str] = set()
        # Earlier runs' targets without proof, unless a redirect of this run leads there too. Were
        # a maintenance page remembered when it has healed, it would vouch for the next outage.
        self._former_targets: set[str] = set()
        # Postponed entries that `settle` strikes out, unless the page of that key must come again.
        self._provisional: list[tuple[int, str]] = []
        self._busy: list[tuple[int, bytes]] = []
        self._busy_until = 0.0

        scheduler = self._crawl.engine.scheduler
        self._dequeue = ledger.patient(scheduler.next_request)
        scheduler.next_request = self._next_request
        if isinstance(ledger, JobLedger):
            ledger.open(len(scheduler), self._drain_queue())
        crawler.signals.connect(self._on_open, signals.spider_opened)
        crawler.signals.connect(self._on_idle, signals.spider_idle)
        crawler.signals.connect(ledger.close, signals.engine_stopped)

    def give_number(self, request: Any) -> None:
        """Before the queue serializes it, since a scheduler need not ask the filter."""
        request.meta[_NUMBER] = self._ledger.new_number()

    def add(self, request: Any, key: str, is_new: bool, sources: list[Visit]) -> None:
        if entry := self._encode(request, key):
            self._ledger.put(WAITING, request.meta[_NUMBER], entry)
            if is_new:
                self._held.remember(key)
        else:
            self._held.add(request, key, is_new, sources)
            for source in sources:
                source.has_held_links = True

    def ask_later(self, request: Any, key: str) -> None:
        """For one that another process has claimed, and may have died before it could save."""
        if entry := self._encode(request, key, is_accepted=False):
            self._ledger.put(POSTPONED, request.meta[_NUMBER], entry)
            self._busy.append((request.meta[_NUMBER], entry))
            self._busy_until = time.monotonic() + LAPSE_SECONDS

    def end(self, visit: Visit) -> Callable[[bool], object]:
        number = self._in_flight.pop(visit.request, None)
        if number is None:
            return self._held.end(visit)
        table = self._ledger.hold_back(number) if visit.is_held_back else WAITING
        self._former_targets -= {visit.target}
        return partial(self._conclude, table, number, visit.target, visit.has_held_links)

    def settle(self, has_finished: bool) -> None:
        """Forgetting waits until now, or each further link to a dead page would try it anew."""
        coming_again = self._held.settle(has_finished, self._doubts())
        for number, key in self._provisional:
            if key not in coming_again:
                self._ledger.remove(POSTPONED, number)
        if has_finished and self._redirect_count:
            self._unproven_keys.update(key for key, _ in self._prove_redirects())
        self._seen.forget(self._unproven_keys | self._former_targets)
        self._unproven_keys, self._former_targets, self._provisional = set(), set(), []

    def clear(self) -> None:
        self._held.clear()
        self._unproven_keys, self._former_targets, self._busy = set(), set(), []
        self._ledger.clear()

    def _conclude(self, table: str, number: int, target: str | None, has_held_links: bool,
                  has_proof: bool) -> None:
        if has_proof and not target and not has_held_links:
            self._ledger.remove(table, number)
        elif entry := self._ledger.read(table, number):
            fields, _ = self._loads(entry)
            target = target if has_proof and not has_held_links else None
            new_number = self._move(table, number, POSTPONED, fields, target)
            if not has_proof:
                self._unproven_keys.add(fields[_KEY])
            elif has_held_links and new_number:
                self._provisional.append((new_number, fields[_KEY]))
            self._redirect_count += bool(target)
            if self._redirect_count > max(_FEWEST_REDIRECTS, self._doubt_count):
                self._prove_redirects()

    def _prove_redirects(self) -> set[Redirect]:
        """Strikes out those whose targets have a proof, and returns the others."""
        redirects = {number: (fields[_KEY], fields[_TARGET])
                     for number, entry in self._ledger.entries(POSTPONED)
                     if (fields := self._loads(entry)[0]).get(_TARGET)}
        self._redirect_count = self._doubt_count = 0
        unproven = unproven_redirects(self._seen, set(redirects.values()), self._doubts(redirects))
        proven = {number: pair[0] for number, pair in redirects.items() if pair not in unproven}
        self._seen.ask(b"add", proven.values())  # which an earlier `settle` may have forgotten
        for number in proven:
            self._ledger.remove(POSTPONED, number)
        return unproven

    def _doubts(self, ignored: Container[int] = ()) -> Iterator[str]:
        for table in self._ledger.tables():
            for number, entry in self._ledger.entries(table):
                self._doubt_count += 1
                if number not in ignored:
                    yield self._loads(entry)[0][_KEY]

    def _next_request(self) -> Any:
        with self._crawl.stopping_on_error(self._seen):
            if not self._crawl.is_stopped:
                request = self._dequeue()
                if request is not None:
                    if _NUMBER not in request.meta:  # it was queued under another filter
                        self.give_number(request)
                        self.add(request, self._seen.key(request), False, [])
                    number = request.meta.pop(_NUMBER)
                    if request not in self._held.keys:
                        self._in_flight[request] = number
                return request
        return None

    def _drain_queue(self) -> Iterator[bytes]:
        """Gives the requests that the ledger lacks."""
        while (request := self._dequeue()) is not None:
            if not self._ledger.read(WAITING, request.meta.pop(_NUMBER, 0)):
                if entry := self._encode(request, self._seen.key(request)):
                    yield entry

    def _on_open(self) -> None:
        with self._crawl.stopping_on_error(self._seen):
            self._former_targets = {target for _, target in self._prove_redirects()}
            self._restore(POSTPONED, self._ledger.entries(POSTPONED))

    def _on_idle(self) -> None:
        from scrapy.exceptions import DontCloseSpider

        busy, busy_until = self._busy, self._busy_until
        self._busy = []
        with self._crawl.stopping_on_error(self._seen):
            self._restore(POSTPONED, busy)
            for table, entries in [] if self._in_flight else self._ledger.stop_work():
                self._restore(table, entries)
        self._busy_until = busy_until  # asking again does not prolong the wait
        if self._crawl.is_stopped or (self._busy and time.monotonic() < busy_until):
            raise DontCloseSpider

    def _restore(self, table: str, entries: Iterable[tuple[int, bytes]]) -> None:
        from scrapy.utils.request import request_from_dict

        for number, entry in entries:
            fields, is_accepted = self._loads(entry)
            try:
                request = request_from_dict(fields, spider=self._crawler.spider)
            except ValueError as error:  # its callback is gone
                logger.error("Cannot schedule %s again: %s", fields["url"], error)
                continue
            if not is_accepted:
                self._offer(request, [])
                self._ledger.remove(table, number)
            elif new_number := self._move(table, number, WAITING, fields):
                request.meta[_NUMBER] = new_number
                # The filter may have forgotten it, or its worker may have died before telling it.
                if request.meta.pop("retry_times", None) or not request.dont_filter:
                    self._seen.ask(b"add", [fields[_KEY]])
                self._offer(request, [], is_saved=True)
            if self._crawler.engine.running:
                self._crawl.engine.wake()  # or an idle engine would sleep for seconds

    def _move(self, table: str, number: int, new_table: str, fields: dict[str, Any],
              target: str | None = None) -> int | None:
        entry = self._ledger.serializer.dumps([{**fields, _TARGET: target}, True])
        return self._ledger.move(table, number, new_table, entry)

    def _encode(self, request: Any, key: str, is_accepted: bool = True) -> bytes | None:
        try:
            fields = {**request.to_dict(spider=self._crawler.spider), _KEY: key}
            entry: bytes = self._ledger.serializer.dumps([fields, is_accepted])
        except (ValueError, TypeError, AttributeError, pickle.PicklingError):
            return None
        return entry

    def _loads(self, entry: bytes) -> tuple[dict[str, Any], bool]:
        fields, is_accepted = self._ledger.serializer.loads(entry)
        if _KEY not in fields:
            parts = {name: fields[name] for name in ("url", "method", "headers", "body", "meta")}
            fields[_KEY] = self._seen.key(self._crawl.request_class(**parts))
        return fields, is_accepted

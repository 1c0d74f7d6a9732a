"""The requests of a crawl that no saved queue holds.

If such a crawl stops early, the next one must find its way to them again, through the pages that
linked to them. So all stay claimed, and none is remembered, until the crawl has finished. Even
then a request without proof is given up, together with the pages that led to it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from ._crawl import Visit
from ._graph import Graph
from ._spider_filter import SpiderFilter

# All workers together can hold only so many, so one crawl leaves room for the others.
_MOST_HELD_CLAIMS = 500_000


class HeldRequests:
    """When it can claim no more, a scratch filter tells which requests this crawl has had."""

    def __init__(self, seen: SpiderFilter) -> None:
        self._seen = seen
        self.keys: WeakKeyDictionary[Any, str] = WeakKeyDictionary()  # by request
        self.clear()

    def clear(self) -> None:
        self._graph = Graph(self._seen)
        self._claimed: set[str] = set()
        self._unclaimed: set[str] = set()  # but new
        self._remembered: set[str] = set()
        self._scratch: SpiderFilter | None = None

    def claim(self, key: str, is_patient: bool) -> bytes:
        """Returns new, seen or busy. After new, call `add` or `remember`."""
        if key in self._claimed or key in self._remembered:  # which spares most links a round trip
            return b"busy" if key in self._claimed else b"seen"
        if not self._scratch:
            if len(self._claimed) < _MOST_HELD_CLAIMS:
                verdict = self._seen.claim(key, is_patient)
                if not verdict.startswith(b"error"):
                    return verdict
            self._scratch = self._seen.scratch()
            self._scratch.ask(b"add", self._claimed)
        return b"seen" if self._seen.seen_of([key]) else self._scratch.ask(b"add", [key])[0]

    def remember(self, key: str) -> None:
        """At once, for a request that is saved elsewhere."""
        self._seen.ask(b"add" if self._scratch else b"done", [key])
        if self._seen.is_lasting and len(self._remembered) < _MOST_HELD_CLAIMS:
            self._remembered.add(key)

    def add(self, request: Any, key: str, is_new: bool, sources: list[Visit]) -> None:
        self.keys[request] = key
        self._graph.add(key, [source.request and self._key(source.request) for source in sources])
        if is_new:
            (self._unclaimed if self._scratch else self._claimed).add(key)

    def end(self, visit: Visit) -> Callable[[bool], object]:
        return partial(self._graph.conclude, self._key(visit.request), visit.target)

    def settle(self, has_finished: bool, doubts: Iterable[str] = ()) -> set[str]:
        """Ends all claims, and returns the keys of the pages that must come again."""
        again = self._graph.coming_again(doubts)
        if not has_finished:
            again.update(self._graph.sources)
        self._seen.ask(b"done", self._claimed - again)
        self._seen.ask(b"release", self._claimed & again)
        self._seen.ask(b"add", self._unclaimed - again)
        self.clear()
        return again

    def _key(self, request: Any) -> str:
        return self.keys.get(request) or self._seen.key(request)

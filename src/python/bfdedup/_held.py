"""The requests of a crawl that no saved queue holds.

If such a crawl stops early, the next one must find its way to them again, through the pages that
linked to them. So all stay claimed, and none is remembered, until the crawl has finished. Even
then a request that failed is given up, together with the pages that led to it.
"""

from __future__ import annotations

from typing import Any
from weakref import WeakKeyDictionary

from ._coprocess import logger
from ._crawl import Crawl, Outcome
from ._spider_filter import SpiderFilter

_MOST_HELD_CLAIMS = 500_000


class _Page:
    __slots__ = "sources", "outcome", "is_claimed"

    def __init__(self, sources: tuple[str, ...] = ()) -> None:
        self.sources = sources
        self.outcome = Outcome.FAILED  # until it ends otherwise
        self.is_claimed = False


class HeldRequests:
    """Past _MOST_HELD_CLAIMS it remembers requests as they come, and keeps only the unanswered
    ones, to have them forgotten at the end."""

    def __init__(self, crawl: Crawl, seen: SpiderFilter) -> None:
        self._crawl = crawl
        self._seen = seen
        self._keys: WeakKeyDictionary[Any, str] = WeakKeyDictionary()
        self._pages: dict[str, _Page] = {}  # by key
        self._claim_count = 0
        self._can_hold = True

    def __contains__(self, request: Any) -> bool:
        return request in self._keys

    def has_claimed(self, key: str) -> bool:
        return key in self._pages and self._pages[key].is_claimed

    def add(self, request: Any, key: str, is_claimed: bool) -> None:
        self._keys[request] = key
        if is_claimed and self._can_hold and self._claim_count == _MOST_HELD_CLAIMS:
            self._stop_holding()
        if not self._can_hold:
            if is_claimed:
                self._seen.ask(b"done", [key])
                self._pages[key] = _Page()
            return
        page = self._pages.get(key)
        if not page:
            page = self._pages[key] = _Page(tuple(map(self.key, self._crawl.sources(request))))
        if is_claimed and not page.is_claimed:  # a `forget` lets it be claimed twice
            page.is_claimed = True
            self._claim_count += 1

    def key(self, request: Any) -> str:
        return self._keys.get(request) or self._seen.key(request)

    def end(self, request: Any, outcome: Outcome) -> None:
        key = self.key(request)
        if self._can_hold:
            if key in self._pages:
                self._pages[key].outcome = outcome
        elif outcome.is_answer:
            self._pages.pop(key, None)
        else:
            self._pages[key] = _Page()

    def settle(self, has_finished: bool) -> set[str]:
        """Ends all claims. Returns the keys of the pages that must come again."""
        pages = self._pages
        self.clear()
        if not self._can_hold:
            self._seen.forget(pages)
            return set(pages)
        pending = [key for key, page in pages.items()
                   if page.outcome is Outcome.FAILED or not has_finished]
        again: set[str] = set()
        while pending:
            key = pending.pop()
            if key not in again:
                again.add(key)
                pending += pages[key].sources if key in pages else ()
        claimed = [key for key, page in pages.items() if page.is_claimed]
        done = {key for key in claimed if key not in again and pages[key].outcome.is_answer}
        self._seen.ask(b"done", done)
        self._seen.ask(b"release", [key for key in claimed if key not in done])
        return again

    def clear(self) -> None:
        self._pages, self._claim_count = {}, 0

    def _stop_holding(self) -> None:
        logger.warning(
            "This crawl has passed %s requests with no saved queue, and needs JOBDIR. From now on "
            "a request is remembered when it is scheduled, so if the crawl stops early, the next "
            "one will miss pages.", f"{_MOST_HELD_CLAIMS:,}")
        self._can_hold = False
        self._seen.ask(b"done", [key for key, page in self._pages.items() if page.is_claimed])
        self._pages = {key: page for key, page in self._pages.items()
                       if page.is_claimed and not page.outcome.is_answer}

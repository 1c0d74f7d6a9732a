"""Which pages must come again: those without proof, and those that lead to them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import chain

from ._spider_filter import SpiderFilter

Redirect = tuple[str, str]  # its key, and its target's


class Graph:
    """A duplicate link is left out, since the page that gave it first is enough to find it. A
    source of None is any page."""

    def __init__(self, seen: SpiderFilter) -> None:
        self._seen = seen
        self.sources: dict[str, list[str | None]] = defaultdict(list)
        self.unproven: Counter[str] = Counter()  # a page can have several requests
        self.redirects: set[Redirect] = set()
        # Proven, and not redirected. A redirect there from another spelling would look like a loop.
        self.answered: set[str] = set()

    def add(self, key: str, sources: Iterable[str | None]) -> None:
        self.sources[key] += sources
        self.unproven[key] += 1

    def conclude(self, key: str, target: str | None, has_proof: bool) -> None:
        self.unproven[key] -= has_proof
        if target:
            self.redirects.add((key, target))

    def coming_again(self, doubts: Iterable[str] = ()) -> set[str]:
        """`doubts` are keys that the filter has although they lack a proof."""
        pending = list(+self.unproven)
        targets = [target for _, target in self.redirects if target not in self.sources]
        unseen = set(targets) - self._seen.seen_of(targets)
        left_to_others = unseen - self._seen.among(self.sources, unseen)
        doubts = chain(doubts, pending, left_to_others)
        redirects = {(key, target) for key, target in self.redirects if target not in self.answered}
        pending += [key for key, _ in unproven_redirects(self._seen, redirects, doubts)]
        again: set[str] = set()
        while pending:
            if (key := pending.pop()) not in again:
                again.add(key)
                sources = self.sources.get(key, [])
                if None in sources:
                    return again.union(self.sources)
                pending += filter(None, sources)
        return again


def unproven_redirects(seen: SpiderFilter, redirects: set[Redirect],
                       doubts: Iterable[str]) -> set[Redirect]:
    """Those that lead to a doubted key, or into a loop."""
    doubted = seen.among(doubts, {target for _, target in redirects})
    while True:
        targets = {target for _, target in redirects} - doubted
        proven = targets - seen.among((key for key, _ in redirects), targets)
        if not proven:
            return redirects
        redirects = {(key, target) for key, target in redirects if target not in proven}

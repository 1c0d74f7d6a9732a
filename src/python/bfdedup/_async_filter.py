"""AsyncBloomFilter: tasks leave their calls to one thread, which does all that can block.

The calls that arrive while that thread waits for the coprocess go out together in its next
exchange. Nothing here belongs to one event loop, so a filter can outlive `asyncio.run`.
"""

from __future__ import annotations

import asyncio
import os
import threading
import weakref
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from typing import TypeVar

from ._coprocess import Coprocess, Exchange, check, start_thread
from ._filter import BUSY_PAUSES, Client, busy_places, open_client, several

# The coprocess asks the store once for each run of one verb, so calls are sorted by verb. Claims
# end first, since a cancelled task may claim again without waiting for its release.
_VERB_ORDER = [b"done", b"release", b"forget", b"claim", b"has", b"add"]

# How long a failed block waits for its release. A store that is away must not hold up a timeout.
_RELEASE_SECONDS = 0.5

_Filter = TypeVar("_Filter", bound="AsyncBloomFilter")


class _Call:
    """With `claim`, it ends that claim, and is sent even if its task has been cancelled."""

    def __init__(self, verb: bytes, texts: list[str], name: str | None,
                 claim: _Call | None = None) -> None:
        self.verb, self.texts, self.name, self.claim = verb, texts, name, claim
        self.loop: asyncio.AbstractEventLoop = claim.loop if claim else asyncio.get_running_loop()
        self.ended: asyncio.Future[None] = self.loop.create_future()
        # The thread fills these in.
        self.coprocess: Coprocess | None = None
        self.requests: list[bytes] = []
        self.replies: list[bytes] = []
        self.error: Exception | None = None

    async def result(self) -> list[bytes]:
        await self.ended
        if self.error:
            raise self.error
        return check(self.replies)


class _Dispatcher:
    """The thread, and the calls that wait for it."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self.process_id = os.getpid()
        self.thread = ThreadPoolExecutor(1, "bfdedup")
        self._lock = threading.RLock()  # a finalizer may release a claim while this is held
        self._waiting: list[_Call] = []

    def __reduce__(self) -> tuple[type[_Dispatcher], tuple[Client]]:
        return _Dispatcher, (self.client,)

    def submit(self, call: _Call) -> _Call:
        with self._lock:
            is_first = not self._waiting
            self._waiting.append(call)
        if is_first:
            self.thread.submit(self._serve)
        return call

    def _serve(self) -> None:
        with self._lock:
            calls, self._waiting = self._waiting, []
        groups = defaultdict(list)
        for call in sorted(calls, key=lambda call: _VERB_ORDER.index(call.verb)):
            try:
                self._prepare(call)
            except Exception as error:
                call.error = error
            if call.coprocess:
                groups[call.coprocess, call.verb == b"add"].append(call)
        for (coprocess, _), group in groups.items():
            self._exchange(coprocess, group)
        for loop in {call.loop for call in calls}:
            with suppress(RuntimeError):  # the loop has been closed
                loop.call_soon_threadsafe(_wake, [call for call in calls if call.loop is loop])

    def _prepare(self, call: _Call) -> None:
        """Gives it a coprocess, unless there is nothing to send."""
        verb = b"claim" if call.verb == b"add" else call.verb
        call.requests = self.client.requests(verb, call.texts)
        if call.claim:
            if call.claim.replies == [b"new"]:
                call.coprocess = call.claim.coprocess
        elif not call.ended.cancelled():
            call.coprocess = self.client.coprocess(call.name)

    def _exchange(self, coprocess: Coprocess, calls: list[_Call]) -> None:
        """The calls are all `add`, or none is."""
        requests = [request for call in calls for request in call.requests]
        try:
            if calls[0].verb == b"add":
                replies = iter(self.client.add(requests, calls[0].name))
            else:
                replies = iter(coprocess.run(Exchange(b"".join(requests))))
            for call in calls:
                call.replies = [next(replies) for _ in call.texts]
        except Exception as error:
            for call in calls:
                call.error = type(error)(*error.args)  # each task gets a traceback of its own


def _wake(calls: list[_Call]) -> None:
    for call in calls:
        if not call.ended.done():
            call.ended.set_result(None)


class AsyncBloomFilter:
    """BloomFilter for asyncio: the same options, and the same methods as coroutines.

    Calls that are under way at the same time share round trips, and take effect in any order.
    """

    def __init__(self, *options: str | os.PathLike[str]) -> None:
        client = open_client(options)
        self._dispatcher = _Dispatcher(client)
        # Closing waits for the coprocess, so a filter that is just dropped leaves that to a thread.
        weakref.finalize(self, start_thread, client.close).atexit = False

    async def isContains(self, text: str, name: str | None = None) -> bool:
        """Whether it has been seen. Another worker may add it next; `add` leaves no such gap."""
        return await self._submit(b"has", [text], name).result() == [b"seen"]

    async def insert(self, text: str, name: str | None = None) -> None:
        """Remembers it."""
        await self.add(text, name)

    async def add(self, text: str, name: str | None = None) -> bool:
        """Remembers it. True if it is new, which only one of all workers is told."""
        return (await self.add_many([text], name))[0]

    async def add_many(self, texts: Iterable[str], name: str | None = None) -> list[bool]:
        """As `add` for each, in order, without waiting for the replies one by one."""
        listed = list(several(texts))
        replies = await self._submit(b"add", listed, name).result()
        for pause in BUSY_PAUSES:
            if not (places := busy_places(replies)):
                break
            await asyncio.sleep(pause)
            again = await self._submit(b"add", [listed[i] for i in places], name).result()
            for place, reply in zip(places, again):
                replies[place] = reply
        return [reply == b"new" for reply in replies]

    async def forget(self, text: str, name: str | None = None) -> None:
        """Makes it new again."""
        await self._submit(b"forget", [text], name).result()

    @asynccontextmanager
    async def claim(self, text: str, name: str | None = None) -> AsyncIterator[bool]:
        """Gives True if the text is new and no one else is working on it. It is then remembered
        when the block ends, or given up if that raises, is cancelled, or the process dies."""
        claim = self._submit(b"claim", [text], name)
        is_mine = False
        try:
            is_mine = await claim.result() == [b"new"]
            yield is_mine
        except BaseException as error:
            claim.ended.cancel()  # so that a claim that has not been sent yet never is
            release = self._submit(b"release", [text], name, claim)
            if is_mine and not isinstance(error, GeneratorExit):
                await asyncio.wait([release.ended], timeout=_RELEASE_SECONDS)
            raise
        if is_mine:
            await self._submit(b"done", [text], name, claim).result()

    async def close(self) -> None:
        """Ends the coprocesses and gives up their claims. A later call starts one anew, but for a
        `--temp` filter, which is gone."""
        dispatcher = self._own_dispatcher()
        await asyncio.shield(asyncio.wrap_future(dispatcher.thread.submit(dispatcher.client.close)))

    async def __aenter__(self: _Filter) -> _Filter:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def _submit(self, verb: bytes, texts: list[str], name: str | None,
                claim: _Call | None = None) -> _Call:
        return self._own_dispatcher().submit(_Call(verb, texts, name, claim))

    def _own_dispatcher(self) -> _Dispatcher:
        if self._dispatcher.process_id != os.getpid():  # a thread does not survive a fork
            self._dispatcher = _Dispatcher(self._dispatcher.client)
        return self._dispatcher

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
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from itertools import islice
from typing import Any, TypeVar

from ._coprocess import Coprocess, Exchange, check, start_thread
from ._filter import BUSY_PAUSES, Claim, Client, open_client
from ._options import Word

# The coprocess asks the store once for each run of one verb, so calls are sorted by verb. Claims
# end first, since a cancelled task may claim again without waiting for its release.
_VERB_ORDER = [b"done", b"release", b"forget", b"claim", b"has", b"add", b"info", b"close"]

# How long a failed block waits for its release. A store that is away must not hold up a timeout.
_RELEASE_SECONDS = 0.5

# The thread ends when it has had no call for so long, and the next call starts another.
_IDLE_SECONDS = 1

_Filter = TypeVar("_Filter", bound="AsyncBloomFilter")


class _Call:
    """With `claim`, it ends that claim, and is sent even if its task has been cancelled."""

    def __init__(self, verb: bytes, requests: bytes, name: str | None, claim: _Call | None) -> None:
        self.verb, self.requests, self.name, self.claim = verb, requests, name, claim
        self.loop: asyncio.AbstractEventLoop = claim.loop if claim else asyncio.get_running_loop()
        self.ended: asyncio.Future[None] = self.loop.create_future()
        # The thread fills these in.
        self.coprocess: Coprocess | None = None
        self.replies: list[bytes] = []
        self.info: dict[str, Any] = {}
        self.error: Exception | None = None

    async def result(self) -> list[bytes]:
        await self.ended
        if self.error:
            raise self.error
        return check(self.replies)


class _Dispatcher:
    """The thread, and the calls that wait for it. An executor would refuse them once the main
    thread has ended."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self.process_id = os.getpid()
        # Its lock is reentrant, since a finalizer may release a claim while that is held.
        self._arrival = threading.Condition()
        self._has_thread = False
        self._waiting: list[_Call] = []

    def __reduce__(self) -> tuple[type[_Dispatcher], tuple[Client]]:
        return _Dispatcher, (self.client,)

    def submit(self, call: _Call) -> _Call:
        with self._arrival:
            if not self._has_thread:
                start_thread(self._serve_all)
                self._has_thread = True
            self._waiting.append(call)
            self._arrival.notify()
        return call

    def _serve_all(self) -> None:
        while True:
            with self._arrival:
                if not self._arrival.wait_for(lambda: self._waiting, _IDLE_SECONDS):
                    self._has_thread = False
                    return
                calls, self._waiting = self._waiting, []
            self._serve(calls)

    def _serve(self, calls: list[_Call]) -> None:
        groups = defaultdict(list)
        for call in sorted(calls, key=lambda call: _VERB_ORDER.index(call.verb)):
            try:
                self._prepare(call)
            except Exception as error:
                call.error = error
            if call.coprocess:
                groups[call.coprocess].append(call)
        for coprocess, group in groups.items():
            self._exchange(coprocess, group)
        if any(call.verb == b"close" for call in calls):
            self.client.close()
        for loop in {call.loop for call in calls}:
            with suppress(RuntimeError):  # the loop has been closed
                loop.call_soon_threadsafe(_wake, [call for call in calls if call.loop is loop])

    def _prepare(self, call: _Call) -> None:
        """Gives it a coprocess, unless there is nothing to send."""
        if call.claim:
            if call.claim.replies == [b"new"]:
                call.coprocess, call.claim.replies = call.claim.coprocess, [b"ended"]
        elif call.verb == b"info":
            call.info = self.client.info(call.name)
        elif call.verb != b"close" and not call.ended.cancelled():
            call.coprocess = self.client.coprocess(call.name)

    def _exchange(self, coprocess: Coprocess, calls: list[_Call]) -> None:
        terminator = self.client.options.terminator
        try:
            replies = iter(coprocess.run(Exchange(b"".join(call.requests for call in calls))))
            for call in calls:
                call.replies = list(islice(replies, call.requests.count(terminator)))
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

    def __init__(self, *options: Word) -> None:
        client = open_client(options)
        self._dispatcher = _Dispatcher(client)
        # Closing waits for the coprocess, so a filter that is just dropped leaves that to a thread.
        weakref.finalize(self, start_thread, client.close).atexit = False

    async def isContains(self, text: str, name: str | None = None) -> bool:
        return (await self.contains_many([text], name))[0]

    async def contains_many(self, texts: Iterable[str], name: str | None = None) -> list[bool]:
        replies = await self._submit(b"has", texts, name).result()
        return [reply == b"seen" for reply in replies]

    async def insert(self, text: str, name: str | None = None) -> None:
        for pause in BUSY_PAUSES:
            replies = await self._submit(b"add", [text], name).result()
            if replies != [b"seen"] or await self.isContains(text, name):
                return
            await asyncio.sleep(pause)

    async def add(self, text: str, name: str | None = None) -> bool:
        return (await self.add_many([text], name))[0]

    async def add_many(self, texts: Iterable[str], name: str | None = None) -> list[bool]:
        replies = await self._submit(b"add", texts, name).result()
        return [reply == b"new" for reply in replies]

    async def forget(self, text: str, name: str | None = None) -> None:
        await self._submit(b"forget", [text], name).result()

    def claim(self, text: str, name: str | None = None) -> AbstractAsyncContextManager[bool]:
        return Claim(self._claim(text, name))

    async def release(self, text: str, name: str | None = None) -> None:
        claim = self._dispatcher.client.claim_of(asyncio.current_task(), text, name)
        await self._submit(b"release", [text], name, claim).result()

    async def info(self, name: str | None = None) -> dict[str, Any]:
        call = self._submit(b"info", [], name)
        await call.result()
        return call.info

    @asynccontextmanager
    async def _claim(self, text: str, name: str | None) -> AsyncIterator[bool]:
        claim = self._submit(b"claim", [text], name)
        is_mine = False
        try:
            is_mine = await claim.result() == [b"new"]
            with self._dispatcher.client.block(asyncio.current_task(), text, name, claim):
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
        await self._submit(b"close", [], None).result()

    async def __aenter__(self: _Filter) -> _Filter:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def _submit(self, verb: bytes, texts: Iterable[str], name: str | None,
                claim: _Call | None = None) -> _Call:
        if self._dispatcher.process_id != os.getpid():  # a thread does not survive a fork
            self._dispatcher = _Dispatcher(self._dispatcher.client)
        requests = self._dispatcher.client.requests(verb, texts)
        return self._dispatcher.submit(_Call(verb, requests, name, claim))

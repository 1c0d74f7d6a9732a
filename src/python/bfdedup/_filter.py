"""BloomFilter, and the Client under it, which the package's other classes use too."""

from __future__ import annotations

import json
import os
import threading
import time
import traceback
import weakref
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from typing import Any, NoReturn, TypeVar

from ._coprocess import Coprocess, Error, Exchange, Reentered, check, starting
from ._options import Options, Word, word_of

_MAX_TEXT_SIZE = 32 << 20

# A text that another process is adding is claimed for a moment, and not yet seen. So `insert` asks
# again after each of these pauses. A claim that outlasts them is at work on the text.
BUSY_PAUSES = [0.0005 * 2 ** step for step in range(10)]

_Filter = TypeVar("_Filter", bound="BloomFilter")


class Client:
    """Turns texts into requests, and keeps a running coprocess for each name."""

    def __init__(self, options: Options, is_copy: bool = False) -> None:
        self.options = options
        # A scratch filter lives and dies with its coprocess, so only one process can have it.
        self._owner = None if is_copy else os.getpid()
        self._is_closed = False
        self._coprocesses: dict[str | None, Coprocess] = {}
        self._blocks: dict[tuple[object, str, str | None], Any] = {}
        weakref.finalize(self, _close_all, self._coprocesses)  # also at exit

    def __reduce__(self) -> tuple[type[Client], tuple[Options, bool]]:
        return Client, (self.options, True)

    def request(self, verb: bytes, text: str) -> bytes:
        terminator = self.options.terminator
        encoded = text.encode("utf-8", "surrogatepass").strip(terminator)
        if terminator in encoded:
            raise ValueError(f"a text cannot hold {terminator.decode()!r}: {text!r:.200}")
        if len(encoded) > _MAX_TEXT_SIZE:
            raise ValueError(f"a text cannot be over 32 MiB: {text[:200]!r}")
        return b"%b %b%b" % (verb, encoded, terminator)

    def requests(self, verb: bytes, texts: Iterable[str]) -> bytes:
        if isinstance(texts, str):
            raise TypeError("this takes several texts, and was given one")
        return b"".join([self.request(verb, text) for text in texts])

    def ask(self, requests: bytes, name: str | None = None) -> list[bytes]:
        try:
            return check(self.coprocess(name).run(Exchange(requests)))
        except Reentered:
            if self.options.is_temporary:
                raise
        with closing(Client(self.options)) as spare:
            return spare.ask(requests, name)

    def info(self, name: str | None = None) -> dict[str, Any]:
        if self.options.is_temporary:
            raise Error("a --temp filter has no info, since only its coprocess can reach it")
        result = self.options.run("info", "--stats=json", name=name)
        if result.returncode != 0:
            raise Error(result.stderr.strip())
        return dict(json.loads(result.stdout))

    @contextmanager
    def block(self, owner: object, text: str, name: str | None, claim: object) -> Iterator[None]:
        """Lets `claim_of` find the claim. The owner is the thread or task that runs the block."""
        is_outermost = self._blocks.setdefault((owner, text, name), claim) is claim
        try:
            yield
        finally:
            if is_outermost:
                del self._blocks[owner, text, name]

    def claim_of(self, owner: object, text: str, name: str | None) -> Any:
        if (owner, text, name) not in self._blocks:
            raise Error(f"release works only inside the claim block of its text: {text!r:.200}")
        return self._blocks[owner, text, name]

    def coprocess(self, name: str | None = None) -> Coprocess:
        coprocess = self._coprocesses.get(name)
        if coprocess and not coprocess.end:
            return coprocess
        with starting:
            coprocess = self._coprocesses.get(name)
            if coprocess and not coprocess.end:
                return coprocess
            if self.options.is_temporary and self._owner != os.getpid():
                raise Error("a --temp filter cannot be shared with a forked child or any other "
                            "process, nor copied; use --local")
            if self.options.is_temporary and (coprocess or self._is_closed):
                raise Error("the --temp filter is closed, and has forgotten all")
            options = self.options
            started = Coprocess(options.coprocess_command(name), options.environment,
                                options.terminator)
            # The lock does not keep greenlets apart if gevent was patched in after it was made.
            coprocess = self._coprocesses.get(name)
            if not coprocess or coprocess.end:
                self._coprocesses[name] = started
                return started
        started.close()
        return coprocess

    def close(self) -> None:
        self._is_closed = True
        _close_all(self._coprocesses)


def _close_all(coprocesses: dict[str | None, Coprocess]) -> None:
    with starting:
        running = list(coprocesses.values())
        coprocesses.clear()
    for coprocess in running:
        coprocess.close()


def open_client(options: Iterable[Word]) -> Client:
    parsed = Options(map(word_of, options))
    return Client(parsed, is_copy=parsed.is_temporary and _is_imported_for_worker())


def _is_imported_for_worker() -> bool:
    """Unless it forks, multiprocessing imports the program's modules anew in each worker. A filter
    that is made by such an import stands for the parent's."""
    is_import = False
    for frame, _ in traceback.walk_stack(None):
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package == "multiprocessing":
            return is_import
        if package not in ("importlib", "_frozen_importlib", "_frozen_importlib_external", "runpy"):
            is_import = frame.f_code.co_name == "<module>"
    return False


class Claim:
    """A context manager, plain or asynchronous, that cannot be mistaken for its verdict."""

    def __init__(self, manager: Any) -> None:
        self._manager = manager

    def __bool__(self) -> NoReturn:
        raise TypeError("a claim gives its verdict only to `with seen.claim(text) as is_mine:`, "
                        "or under asyncio to `async with`")

    def __enter__(self) -> Any:
        return self._manager.__enter__()

    def __exit__(self, *exception: object) -> None:
        self._manager.__exit__(*exception)

    def __aenter__(self) -> Any:
        return self._manager.__aenter__()

    def __aexit__(self, *exception: object) -> Any:
        return self._manager.__aexit__(*exception)


class BloomFilter:
    """Takes bfdedup's own options, a word each. Threads and greenlets can share it. In a forked
    child, or where it is unpickled, it starts coprocesses of its own.

    Each `name` selects another filter: in Redis it is the key, with `--local PATH` the file is
    PATH.name, and with `--temp` it is another scratch filter.

    A text is trimmed as a line would be. A blank one is neither contained nor ever new. One that
    holds a line feed (with `-z`, a NUL), or is over 32 MiB, raises ValueError and changes nothing.
    """

    def __init__(self, *options: Word) -> None:
        self._client = open_client(options)

    def isContains(self, text: str, name: str | None = None) -> bool:
        """Whether it has been seen. To take a text, use `add` and not this with `insert`: between
        the two, other threads and workers find it new as well."""
        return self._client.ask(self._client.request(b"has", text), name) == [b"seen"]

    __contains__ = isContains

    def contains_many(self, texts: Iterable[str], name: str | None = None) -> list[bool]:
        """As `isContains` for each, without waiting for the replies one by one."""
        replies = self._client.ask(self._client.requests(b"has", texts), name)
        return [reply == b"seen" for reply in replies]

    def insert(self, text: str, name: str | None = None) -> None:
        """Remembers it."""
        for pause in BUSY_PAUSES:
            replies = self._client.ask(self._client.request(b"add", text), name)
            if replies != [b"seen"] or self.isContains(text, name):
                return
            time.sleep(pause)

    def add(self, text: str, name: str | None = None) -> bool:
        """Remembers it. True if it is new, which only one of all workers is told."""
        return self._client.ask(self._client.request(b"add", text), name) == [b"new"]

    def add_many(self, texts: Iterable[str], name: str | None = None) -> list[bool]:
        """As `add` for each, in order, without waiting for the replies one by one."""
        replies = self._client.ask(self._client.requests(b"add", texts), name)
        return [reply == b"new" for reply in replies]

    def forget(self, text: str, name: str | None = None) -> None:
        """Makes it new again."""
        self._client.ask(self._client.request(b"forget", text), name)

    def claim(self, text: str, name: str | None = None) -> AbstractContextManager[bool]:
        """Gives True if the text is new and no one else is working on it. It is then remembered
        when the block ends, or given up if that raises or the process dies."""
        return Claim(self._claim(text, name))

    def release(self, text: str, name: str | None = None) -> None:
        """Inside the text's `claim` block, gives it up at once, so that it stays new."""
        self._client.claim_of(threading.get_ident(), text, name)(b"release")

    def info(self, name: str | None = None) -> dict[str, Any]:
        """What `bfdedup info --stats=json` prints."""
        return self._client.info(name)

    @contextmanager
    def _claim(self, text: str, name: str | None) -> Iterator[bool]:
        claim = Exchange(self._client.request(b"claim", text))
        coprocess = self._client.coprocess(name)

        def end_with(verb: bytes) -> None:
            if claim.replies == [b"new"]:
                check(coprocess.run(Exchange(self._client.request(verb, text)), can_wait=True))
                claim.replies = [b"ended"]

        try:
            with self._client.block(threading.get_ident(), text, name, end_with):
                yield check(coprocess.run(claim)) == [b"new"]
            end_with(b"done")
        except BaseException:
            with suppress(Error):  # a coprocess that has ended holds no claims
                if not claim.replies:
                    coprocess.run(Exchange(b""))  # which finishes an interrupted claim
                end_with(b"release")
            raise

    def close(self) -> None:
        """Ends the coprocesses and gives up their claims. A later call starts one anew, but for a
        `--temp` filter, which is gone."""
        self._client.close()

    def __enter__(self: _Filter) -> _Filter:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

"""Ask a bfdedup filter from Python.

    seen = BloomFilter("--redis", "cache:6379")
    with seen.claim(url) as is_mine:
        if is_mine:
            fetch(url)

Each filter is served by one `bfdedup --coprocess`, started when it is first needed. What that
writes to standard error goes to the logger "bfdedup".
"""

from __future__ import annotations

import argparse
import logging
import os
import select
import shlex
import subprocess
import threading
import weakref
from collections import deque
from contextlib import contextmanager, suppress
from queue import SimpleQueue
from typing import IO, Any, Callable, Iterable, Iterator, cast
from urllib.parse import quote, urldefrag

__all__ = ["BloomFilter", "DupeFilter", "Error"]

_MAX_TEXT_SIZE = 32 << 20
_BLANK_REPLY = "error the request has no URL"

_logger = logging.getLogger("bfdedup")
_lock = threading.RLock()  # for starting and closing coprocesses; never held during a request
_coprocesses: weakref.WeakSet[_Coprocess] = weakref.WeakSet()


class Error(Exception):
    """bfdedup could not be started, refused a request, or has ended."""


class _Coprocess:
    """One thread does all the talking, a job at a time. Python raises KeyboardInterrupt only in
    the main thread, so nothing can come between a request and its reply."""

    def __init__(self, options: list[str], terminator: bytes) -> None:
        pipe = subprocess.PIPE
        try:
            # In a session of its own, the terminal's Ctrl-C does not reach it.
            self._process = subprocess.Popen(
                ["bfdedup", "--coprocess", *options],
                stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0, start_new_session=True,
            )
        except OSError as error:
            raise Error(f"cannot start bfdedup: {error}") from error
        self._requests = cast(IO[bytes], self._process.stdin)
        self._replies = cast(IO[bytes], self._process.stdout)
        self._messages = cast(IO[bytes], self._process.stderr)
        self._terminator = terminator
        self._last_messages: deque[str] = deque(maxlen=3)
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._is_closed = False
        self.is_inherited = False
        self._listener = _start_thread(self._log_messages)
        self._talker = _start_thread(self._run_jobs)
        _coprocesses.add(self)

    def run(self, job: Callable[[], object]) -> None:
        """Waits while the talking thread runs the job. It runs even if the wait is interrupted."""
        outcome: SimpleQueue[Exception | None] = SimpleQueue()

        def run_and_report() -> None:
            try:
                job()
                outcome.put(None)
            except Exception as error:
                outcome.put(error)

        with _lock:
            if self._is_closed:
                raise Error("the coprocess is closed, or belongs to the parent process")
            self._jobs.put(run_and_report)
        if error := outcome.get():
            raise error

    def exchange(self, verb: bytes, texts: list[bytes]) -> list[str]:
        """Only within a job. Returns a reply for each text."""
        requests = b"".join(verb + b" " + text + self._terminator for text in texts)
        if len(requests) <= select.PIPE_BUF:
            self._write(requests)
            replies = self._read(len(texts))
        else:  # or both sides could wait on full pipes
            writer = _start_thread(lambda: self._write(requests))
            try:
                replies = self._read(len(texts))
            finally:
                writer.join()  # it must not outlive the pipe, whose number is used again
        for reply in replies:
            if reply.startswith("error ") and reply != _BLANK_REPLY:
                raise Error(reply.removeprefix("error "))
        return replies

    def close(self) -> None:
        with _lock:
            self._is_closed = True
            self._jobs.put(None)
        # The garbage collector can call this in any thread.
        if threading.current_thread() not in (self._talker, self._listener):
            self._talker.join()

    def leave_to_parent(self) -> None:
        """After a fork. While a child held its input open, it would never end."""
        self._is_closed = self.is_inherited = True
        self._close_pipes()
        self._process.poll()  # so that Popen does not warn of a process left running

    def _write(self, requests: bytes) -> None:
        rest = memoryview(requests)
        with suppress(BrokenPipeError):  # the replies end too, and that is reported
            while rest:
                rest = rest[os.write(self._requests.fileno(), rest):]

    def _read(self, count: int) -> list[str]:
        received = bytearray()
        while count > 0:
            if not (more := self._replies.read(65536)):
                raise self._explain_end()
            received += more
            count -= more.count(self._terminator)
        return received.decode().split(self._terminator.decode())[:-1]

    def _explain_end(self) -> Error:
        status = self._process.wait()
        self._listener.join()
        how = f"by signal {-status}" if status < 0 else f"with status {status}"
        return Error("\n".join([*self._last_messages, f"bfdedup ended {how}"]))

    def _log_messages(self) -> None:
        for line in self._messages:
            self._last_messages.append(line.decode(errors="replace").rstrip())
            _logger.warning("%s", self._last_messages[-1])

    def _run_jobs(self) -> None:
        while job := self._jobs.get():
            job()
            del job  # or it would keep its filter from being collected
        self._requests.close()
        self._process.wait()
        self._listener.join()
        self._close_pipes()

    def _close_pipes(self) -> None:
        for pipe in self._requests, self._replies, self._messages:
            pipe.close()


def _start_thread(target: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=target, name="bfdedup", daemon=True)
    thread.start()
    return thread


def _close_all(coprocesses: dict[str | None, _Coprocess]) -> None:
    with _lock:
        closing = list(coprocesses.values())
        coprocesses.clear()
    for coprocess in closing:
        coprocess.close()


def _after_fork_in_child() -> None:
    _lock.release()
    for coprocess in _coprocesses:
        coprocess.leave_to_parent()


os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_after_fork_in_child
)


class _Options:
    """Of bfdedup's options, those that decide what a name means and how a request ends."""

    def __init__(self, options: list[str]) -> None:
        parser = argparse.ArgumentParser(add_help=False, exit_on_error=False)
        for spellings in ("-r", "--redis"), ("-l", "--local"), ("-k", "--key"):
            parser.add_argument(*spellings)
        for flags in ("--temp",), ("-z", "--null"), ("-q", "--quiet"):
            parser.add_argument(*flags, action="store_const", const=True)
        parser.add_argument("--stats", default="none")
        try:
            known, self._others = parser.parse_known_args(options)
        except argparse.ArgumentError as error:
            raise Error(str(error)) from None
        if known.local is None and not (known.redis or known.temp or os.getenv("BFDEDUP_REDIS")):
            known.local = os.getenv("BFDEDUP_LOCAL") or None
        # The program may change its directory before a coprocess starts.
        known.local = known.local and os.path.join(os.getcwd(), known.local)
        self._known = {key: value for key, value in vars(known).items() if value is not None}
        self.is_temporary = bool(known.temp)
        self.terminator = b"\0" if known.null else b"\n"

    def for_name(self, name: str | None) -> list[str]:
        known = dict(self._known)
        if name is not None and known.get("local"):
            known["local"] += "." + quote(name, safe="")
        elif name is not None and not self.is_temporary:
            known["key"] = name
        return [
            f"--{key}" if value is True else f"--{key}={value}" for key, value in known.items()
        ] + self._others


class BloomFilter:
    """Takes bfdedup's own options, a word each. Threads can share it, and a forked child starts
    coprocesses of its own.

    Each `name` selects another filter: in Redis it is the key, with `--local PATH` the file is
    PATH.name, and with `--temp` it is another scratch filter.

    A text is trimmed as a line would be. A blank one is neither contained nor ever new. One that
    holds a line feed (with `-z`, a NUL), or is over 32 MiB, raises ValueError and changes nothing.
    """

    def __init__(self, *options: str | os.PathLike[str]) -> None:
        self._options = _Options([os.fspath(option) for option in options])
        self._coprocesses: dict[str | None, _Coprocess] = {}
        self._is_gone = False
        weakref.finalize(self, _close_all, self._coprocesses)  # also at exit

    def isContains(self, text: str, name: str | None = None) -> bool:
        """Whether it has been seen. Another worker may add it next; `add` leaves no such gap."""
        return self._ask(b"has", [text], name) == ["seen"]

    def insert(self, text: str, name: str | None = None) -> None:
        """Remembers it."""
        self.add(text, name)

    def add(self, text: str, name: str | None = None) -> bool:
        """Remembers it. True if it is new, which only one of all workers is told."""
        return self._ask(b"add", [text], name) == ["new"]

    def add_many(self, texts: Iterable[str], name: str | None = None) -> list[bool]:
        """As `add` for each, in order, without waiting for the replies one by one."""
        if isinstance(texts, str):
            raise TypeError("add_many takes several texts; add takes one")
        return [reply == "new" for reply in self._ask(b"add", texts, name)]

    def forget(self, text: str, name: str | None = None) -> None:
        """Makes it new again."""
        self._ask(b"forget", [text], name)

    @contextmanager
    def claim(self, text: str, name: str | None = None) -> Iterator[bool]:
        """Gives True if the text is new and no one else is working on it. It is then remembered
        when the block ends, or given up if that raises or the process dies."""
        texts = [self._encode(text)]
        coprocess = self._coprocess(name)
        replies: list[str] = []

        def end_with(verb: bytes) -> None:
            coprocess.run(lambda: replies == ["new"] and coprocess.exchange(verb, texts))

        try:
            coprocess.run(lambda: replies.extend(coprocess.exchange(b"claim", texts)))
            yield replies == ["new"]
        except BaseException:
            with suppress(Error):  # a coprocess that has ended holds no claims
                end_with(b"release")
            raise
        end_with(b"done")

    def close(self) -> None:
        """Ends the coprocesses and gives up their claims. A later call starts one anew, but for a
        `--temp` filter, which is gone."""
        self._is_gone = self._options.is_temporary
        _close_all(self._coprocesses)

    def __enter__(self) -> BloomFilter:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _encode(self, text: str) -> bytes:
        terminator = self._options.terminator
        encoded = text.encode("utf-8", "surrogatepass").strip(terminator)
        if terminator in encoded:
            raise ValueError(f"a text cannot hold {terminator.decode()!r}: {text!r:.200}")
        if len(encoded) > _MAX_TEXT_SIZE:
            raise ValueError(f"a text cannot be over 32 MiB: {text[:200]!r}")
        return encoded

    def _ask(self, verb: bytes, texts: Iterable[str], name: str | None) -> list[str]:
        encoded = [self._encode(text) for text in texts]
        coprocess = self._coprocess(name)
        replies: list[str] = []
        coprocess.run(lambda: replies.extend(coprocess.exchange(verb, encoded)))
        return replies

    def _coprocess(self, name: str | None) -> _Coprocess:
        with _lock:
            if self._is_gone:
                raise Error("the --temp filter is closed, and has forgotten all")
            coprocess = self._coprocesses.get(name)
            if coprocess and not coprocess.is_inherited:
                return coprocess
            if coprocess and self._options.is_temporary:
                raise Error("a --temp filter cannot be shared with a forked child; use --local")
            coprocess = _Coprocess(self._options.for_name(name), self._options.terminator)
            self._coprocesses[name] = coprocess
            return coprocess


class DupeFilter:
    """For Scrapy: DUPEFILTER_CLASS = "bfdedup.DupeFilter". The setting BFDEDUP_OPTIONS holds
    bfdedup's options, as a list or as one string in the shell's quoting.

    A plain GET is known by its URL without the fragment, so that bfdedup's commands and
    --normalize apply to it. Other requests are known by Scrapy's fingerprint, and so are all if
    the project has a fingerprinter of its own.
    """

    def __init__(self, crawler: Any) -> None:
        options = crawler.settings.get("BFDEDUP_OPTIONS") or []
        self._seen = BloomFilter(*(shlex.split(options) if isinstance(options, str) else options))
        self._crawler = crawler

    @classmethod
    def from_crawler(cls, crawler: Any) -> DupeFilter:
        return cls(crawler)

    def open(self) -> None:
        self._seen.isContains("")  # so that a wrong option or store stops the crawl at its start

    def request_seen(self, request: Any) -> bool:
        fingerprinter = self._crawler.request_fingerprinter
        is_standard = type(fingerprinter).__module__ == "scrapy.utils.request"
        if is_standard and request.method == "GET" and not request.body:
            return not self._seen.add(urldefrag(request.url).url)
        return not self._seen.add(fingerprinter.fingerprint(request).hex())

    def log(self, request: Any, spider: Any) -> None:
        if self._crawler.settings.getbool("DUPEFILTER_DEBUG"):
            _logger.debug("Filtered duplicate request: %s", request, extra={"spider": spider})
        self._crawler.stats.inc_value("dupefilter/filtered")

    def close(self, reason: str) -> None:
        self._seen.close()

"""One `bfdedup --coprocess`, and the exchange of requests and replies with it.

A caller talks to it on its own thread, with one write and one read for a short exchange. They go
over a socket pair and not over pipes, since gevent makes a socket yield to other greenlets.

An exception can interrupt a caller anywhere: KeyboardInterrupt, or a timeout of gevent's. So an
exchange records how far it has come, and stays in a queue until it is whole. The next caller
finishes it first, and replies never get out of step with requests.
"""

from __future__ import annotations

import logging
import os
import socket
import subprocess
import threading
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import suppress

logger = logging.getLogger("bfdedup")

# For starting coprocesses, and never held during a request. A fork waits for it, so that the
# child knows of every socket that it inherits.
starting = threading.RLock()

_BLANK_REPLY = b"error the request has no URL"
_coprocesses: weakref.WeakSet[Coprocess] = weakref.WeakSet()


class Error(Exception):
    """bfdedup could not be started, refused a request, or has ended."""


class Reentered(Error):
    """A signal handler or a finalizer has called while its own thread was in mid-exchange."""


class Exchange:
    """Requests, each with its terminator, and what has become of them."""

    __slots__ = "requests", "sent_sizes", "received", "replies"

    def __init__(self, requests: bytes) -> None:
        self.requests = requests
        self.sent_sizes: list[int] = []
        self.received: list[bytes] = []
        self.replies: list[bytes] = []  # all or none


def check(replies: list[bytes]) -> list[bytes]:
    """Raises the first refusal. A blank text is none: it is just neither seen nor new."""
    for reply in replies:
        if reply[:6] == b"error " and reply != _BLANK_REPLY:
            raise Error(reply[6:].decode(errors="replace"))
    return replies


def start_thread(target: Callable[[], object]) -> threading.Thread:
    thread = threading.Thread(target=target, name="bfdedup", daemon=True)
    thread.start()
    return thread


class Coprocess:
    """Make it with `starting` held. Once `end` is set, that is why it answers no more."""

    def __init__(self, command: list[str], environment: dict[str, str], terminator: bytes) -> None:
        self._socket, their_socket = socket.socketpair()
        self._messages, their_messages = socket.socketpair()
        try:
            with their_socket, their_messages:
                for end in self._socket, their_socket, self._messages, their_messages:
                    end.settimeout(None)  # whatever the program's default is
                for end in their_socket, their_messages:
                    os.set_blocking(end.fileno(), True)  # which gevent's sockets never really are
                # In a session of its own, the terminal's Ctrl-C does not reach it.
                self._process = subprocess.Popen(
                    command, stdin=their_socket.fileno(), stdout=their_socket.fileno(),
                    stderr=their_messages.fileno(), env={**os.environ, **environment},
                    start_new_session=True,
                )
        except OSError as error:
            self._close_sockets()
            raise Error(f"cannot start bfdedup: {error}") from error
        # So much always fits in the socket, and sending it cannot wait for us to read replies.
        self._piece_size = self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF) // 2
        self._terminator = terminator
        self._lock = threading.RLock()
        self._is_busy = False
        self._queue: deque[Exchange] = deque()
        self._last_messages: deque[str] = deque(maxlen=3)
        self.end: str | None = None
        self._listener = start_thread(self._log_messages)
        _coprocesses.add(self)

    def run(self, exchange: Exchange, can_wait: bool = False) -> list[bytes]:
        """Returns the replies. If the thread is in mid-exchange already, an exchange that
        `can_wait` is left for that to finish, and has no replies yet."""
        with self._lock:
            if self.end:
                raise Error(self.end)
            if self._is_busy and not can_wait:
                raise Reentered("the call has interrupted another call of the same filter")
            self._queue.append(exchange)
            if not self._is_busy:
                self._finish_queue()
        return exchange.replies

    def close(self) -> None:
        """Waits until it has given up its claims, and has ended."""
        with self._lock:
            if self.end:
                return
            if not self._is_busy:
                with suppress(Error):
                    self._finish_queue()
            self.end = "the filter was closed"
            self._wait_for_exit()

    def leave_to_parent(self) -> None:
        """After a fork. While a child held its input open, it would outlive a killed parent."""
        self.end = "the claim belongs to the parent process"
        self._lock = threading.RLock()  # the thread that held it may not exist here
        # Not close(), which the listener's open file would put off.
        for end in self._socket, self._messages:
            if end.fileno() >= 0:
                os.close(end.detach())
        self._process.returncode = 0  # so that Popen does not warn of a process left running

    def _finish_queue(self) -> None:
        try:
            self._is_busy = True
            while self._queue:
                self._finish(self._queue[0])
                self._queue.popleft()
        finally:
            self._is_busy = False

    def _finish(self, exchange: Exchange) -> None:
        terminator, requests = self._terminator, exchange.requests
        sent_sizes, received = exchange.sent_sizes, exchange.received
        sent = unanswered = 0
        if sent_sizes:
            sent = sum(sent_sizes)
            unanswered = requests.count(terminator, 0, sent) - b"".join(received).count(terminator)
        # Python runs signal handlers between bytecodes. With extend(map(...)), the system call and
        # the recording of its result are one bytecode, so an interruption cannot lose the result.
        try:
            while unanswered or sent < len(requests):
                if unanswered:
                    received.extend(map(self._socket.recv, (32768,)))
                    if not received[-1]:
                        raise ConnectionResetError
                    unanswered -= received[-1].count(terminator)
                else:
                    piece = requests[sent:sent + self._piece_size]
                    sent_sizes.extend(map(self._socket.send, (piece,), (socket.MSG_NOSIGNAL,)))
                    sent += sent_sizes[-1]
                    unanswered = piece.count(terminator, 0, sent_sizes[-1])
        except OSError as error:
            if not self.end and not isinstance(error, ConnectionError):
                raise  # such as the TimeoutError of a signal handler
            raise Error(self.end or self._explain_end()) from None
        exchange.replies = b"".join(received).split(terminator)[:-1]

    def _explain_end(self) -> str:
        self.end = "bfdedup has ended"
        status = self._wait_for_exit()
        how = f"by signal {-status}" if status < 0 else f"with status {status}"
        self.end = "\n".join([*self._last_messages, f"bfdedup ended {how}"])
        return self.end

    def _wait_for_exit(self) -> int:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)
        status = self._process.wait()
        # The garbage collector can close a filter in any thread.
        if threading.current_thread() is not self._listener:
            self._listener.join()
        self._close_sockets()
        return status

    def _log_messages(self) -> None:
        # gevent's greenlets live on in a forked child, where the socket is closed.
        with suppress(OSError), self._messages.makefile("rb", buffering=0) as messages:
            for line in messages:
                self._last_messages.append(line.decode(errors="replace").rstrip())
                logger.warning("%s", self._last_messages[-1])

    def _close_sockets(self) -> None:
        self._socket.close()
        self._messages.close()


def _after_fork_in_child() -> None:
    starting.release()
    for coprocess in _coprocesses:
        coprocess.leave_to_parent()


os.register_at_fork(
    before=starting.acquire, after_in_parent=starting.release, after_in_child=_after_fork_in_child
)

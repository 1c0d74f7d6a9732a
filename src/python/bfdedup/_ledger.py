"""A record of the requests that a crawl with a saved queue has accepted, and not yet finished.

The queues alone lose requests. Both hand one out for good before it is answered, and the files
under JOBDIR are whole only after a clean stop. The filter would go on calling those requests
seen. So each is also written here before it is remembered, and struck out when Scrapy has
finished with it.

A ledger has two tables of serialized requests, by rising numbers. WAITING holds those that are in
the queue or in flight. POSTPONED holds those for the next run, such as the ones that failed.
"""

from __future__ import annotations

import os
import pickle
import shutil
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from ._coprocess import Error
from ._spider_filter import SpiderFilter

WAITING = "waiting"
POSTPONED = "postponed"

_Result = TypeVar("_Result")


class LedgerError(Error):
    def __init__(self, store: str, cause: Exception) -> None:
        super().__init__(f"cannot keep the waiting requests in {store}: {cause}")
        self.store = store


class JobLedger:
    """In JOBDIR/bfdedup.sqlite. Make it before the scheduler opens its queue."""

    serializer = pickle

    @classmethod
    def of(cls, crawler: Any) -> JobLedger | None:
        """None unless Scrapy's own scheduler is about to open a queue under JOBDIR."""
        from scrapy.core.scheduler import Scheduler
        from scrapy.utils.misc import load_object

        folder = crawler.settings.get("JOBDIR")
        if not folder or not getattr(crawler, "engine", None):
            return None
        is_standard = Scheduler in load_object(crawler.settings["SCHEDULER"]).__mro__
        return cls(folder) if is_standard else None

    def __init__(self, folder: str) -> None:
        import sqlite3

        os.makedirs(folder, exist_ok=True)
        self._path = os.path.join(folder, "bfdedup.sqlite")
        self._queue = os.path.join(folder, "requests.queue")
        self._backup = os.path.join(folder, "requests.queue.backup")
        self._error_kind = sqlite3.Error
        self._database = sqlite3.connect(self._path, isolation_level=None)
        # Each change survives the process at once, without waiting for the disk.
        self._run("PRAGMA journal_mode = WAL")
        self._run("PRAGMA synchronous = NORMAL")
        for table in WAITING, POSTPONED:
            self._run(f"CREATE TABLE IF NOT EXISTS {table} (number INTEGER PRIMARY KEY, request)")
        self._last_number: int = max(
            self._run(f"SELECT max(number) FROM {table}").fetchone()[0] or 0
            for table in (WAITING, POSTPONED))

        # The number that SQLite leaves to its user is 1 from a run's start until its clean stop.
        self.has_lost_queue = bool(self._run("PRAGMA user_version").fetchone()[0])
        if self.has_lost_queue:
            shutil.rmtree(self._queue, ignore_errors=True)
            shutil.rmtree(self._backup, ignore_errors=True)
        elif os.path.exists(self._backup):
            shutil.rmtree(self._queue, ignore_errors=True)
            os.rename(self._backup, self._queue)

    def patient(self, function: Callable[..., _Result]) -> Callable[..., _Result]:
        return function

    def start_work(self) -> None:
        pass  # a JOBDIR has one worker

    def stop_work(self) -> list[tuple[int, bytes]]:
        return []

    def count_waiting(self) -> int:
        return int(self._run(f"SELECT count(*) FROM {WAITING}").fetchone()[0])

    def adopt(self, requests: Iterator[bytes]) -> None:
        """Takes over a queue that was saved under another filter. Reading it destroys it, so a
        backup stands in until the ledger has it all."""
        shutil.copytree(self._queue, self._backup + ".new", dirs_exist_ok=True)
        os.rename(self._backup + ".new", self._backup)
        self._run("BEGIN")
        for request in requests:
            self.put(WAITING, request)
        self._run("PRAGMA user_version = 1")
        self._run("COMMIT")
        self.has_lost_queue = True

    def open(self) -> None:
        self._run("PRAGMA user_version = 1")
        shutil.rmtree(self._backup, ignore_errors=True)

    def close(self, is_queue_whole: bool) -> None:
        if is_queue_whole:
            self._run("PRAGMA user_version = 0")
        self._database.close()

    def clear(self) -> None:
        self._run(f"DELETE FROM {POSTPONED}")

    def put(self, table: str, request: bytes) -> int:
        self._last_number += 1
        self._run(f"INSERT INTO {table} VALUES (?, ?)", self._last_number, request)
        return self._last_number

    def move(self, source: str, number: int, target: str, request: bytes) -> int | None:
        """Returns the entry's new number."""
        self._run("BEGIN")
        self.remove(source, number)
        number = self.put(target, request)
        self._run("COMMIT")
        return number

    def read(self, table: str, number: int) -> bytes | None:
        row = self._run(f"SELECT request FROM {table} WHERE number = ?", number).fetchone()
        return bytes(row[0]) if row else None

    def remove(self, table: str, number: int) -> None:
        self._run(f"DELETE FROM {table} WHERE number = ?", number)

    def entries(self, table: str) -> Iterator[tuple[int, bytes]]:
        """Those that are there now; the caller may change the table meanwhile."""
        query = f"SELECT * FROM {table} WHERE number > ? AND number <= ? ORDER BY number LIMIT 1000"
        number, last = 0, self._last_number
        while rows := self._run(query, number, last).fetchall():
            yield from rows
            number = rows[-1][0]

    def _run(self, statement: str, *values: object) -> Any:
        try:
            return self._database.execute(statement, values)
        except self._error_kind as error:
            raise LedgerError(self._path, error) from error


class RedisLedger:
    """In hashes beside scrapy-redis's queue, through that scheduler's own client. All the workers
    share it.

    A worker subscribes to one channel while it may hold a request, and Redis ends that when the
    worker dies. So when the queue is empty and the channel has no subscriber, what still waits
    here was in flight in a worker that died.
    """

    @classmethod
    def of(cls, scheduler: Any, seen: SpiderFilter) -> RedisLedger | None:
        """None unless the scheduler is scrapy-redis's, or is built like that."""
        suits = (hasattr(getattr(scheduler, "server", None), "pubsub")
                 and hasattr(getattr(scheduler, "queue", None), "key"))
        return cls(scheduler, seen.wait_for_store) if suits else None

    def __init__(self, scheduler: Any, wait_for_store: Callable[[], None]) -> None:
        from redis.exceptions import RedisError

        self.serializer = getattr(scheduler.queue, "serializer", pickle)
        self._server = scheduler.server
        self._queue_key = scheduler.queue.key
        self._prefix = f"{self._queue_key}:bfdedup:"
        self._wait_for_store = wait_for_store
        self._error_kind = RedisError
        self._subscription: Any = None

    def patient(self, function: Callable[..., _Result]) -> Callable[..., _Result]:
        return lambda *arguments: self._call(function, *arguments)

    def _call(self, function: Callable[..., _Result], *arguments: object) -> _Result:
        """redis-py gives up at once, so the filter's patience carries it over a short outage."""
        try:
            return function(*arguments)
        except self._error_kind:
            self._wait_for_store()
        try:
            if self._subscription:
                self._subscribe()
            return function(*arguments)
        except self._error_kind as error:
            raise LedgerError(f"the Redis of {self._queue_key}", error) from error

    def start_work(self) -> None:
        if not self._subscription:
            self._call(self._subscribe)

    def stop_work(self) -> list[tuple[int, bytes]]:
        """Returns the entries that dead workers have left, if this was the last one at work."""
        return self._call(self._unsubscribe_and_look)

    def close(self, is_queue_whole: bool) -> None:
        if self._subscription:
            self._subscription.close()

    def clear(self) -> None:
        """The count of numbers stays, since other workers may still hold some."""
        self._call(self._server.delete, self._prefix + WAITING, self._prefix + POSTPONED)

    def put(self, table: str, request: bytes) -> int:
        self.start_work()
        number = int(self._call(self._server.incr, self._prefix + "numbers"))
        self._call(self._server.hset, self._prefix + table, number, request)
        return number

    def move(self, source: str, number: int, target: str, request: bytes) -> int | None:
        """Returns the entry's new number, or None if another worker has taken it."""
        new_number = self.put(target, request)
        try:
            is_ours = self._server.hdel(self._prefix + source, number)
        except self._error_kind:  # the reply is lost, and a repeat is better than a loss
            self.remove(source, number)
            is_ours = True
        if not is_ours:
            self.remove(target, new_number)
        return new_number if is_ours else None

    def read(self, table: str, number: int) -> bytes | None:
        request: bytes | None = self._call(self._server.hget, self._prefix + table, number)
        return request

    def remove(self, table: str, number: int) -> None:
        self._call(self._server.hdel, self._prefix + table, number)

    def entries(self, table: str) -> Iterator[tuple[int, bytes]]:
        found = self._call(self._server.hgetall, self._prefix + table)
        return iter(_in_order(found))

    def _subscribe(self) -> None:
        if self._subscription:
            self._subscription.close()
        self._subscription = self._server.pubsub()
        self._subscription.subscribe(self._prefix + "working")
        self._subscription.parse_response()

    def _unsubscribe_and_look(self) -> list[tuple[int, bytes]]:
        subscription, self._subscription = self._subscription, None
        if subscription:
            subscription.unsubscribe()
            subscription.parse_response()
            subscription.close()
        moment = self._server.pipeline(transaction=True)
        moment.pubsub_numsub(self._prefix + "working")
        moment.exists(self._queue_key)
        moment.hgetall(self._prefix + WAITING)
        [(_, workers)], has_queue, waiting = moment.execute()
        return [] if workers or has_queue else _in_order(waiting)


def _in_order(table: dict[Any, bytes]) -> list[tuple[int, bytes]]:
    return sorted((int(number), request) for number, request in table.items())

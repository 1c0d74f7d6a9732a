"""A record of the requests that a crawl with a saved queue has accepted, and not yet finished.

The queues alone lose requests. Both hand one out for good before it is answered, and the files
under JOBDIR are whole only after a clean stop. The filter would go on calling those requests
seen. So each is also written here before it is remembered, and struck out when it has a proof.

A ledger has two tables of serialized requests, by their numbers. WAITING holds those that are in
the queue or in flight. POSTPONED holds those for the next run, such as the ones that failed.
"""

from __future__ import annotations

import os
import pickle
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from ._coprocess import Error
from ._spider_filter import SpiderFilter

WAITING = "waiting"
POSTPONED = "postponed"

_Result = TypeVar("_Result")
_Abandoned = list[tuple[str, Iterable[tuple[int, bytes]]]]  # tables, each with its entries


class LedgerError(Error):
    def __init__(self, store: str, cause: Exception) -> None:
        super().__init__(f"cannot keep the waiting requests in {store}: {cause}")
        self.store = store


class JobLedger:
    """In JOBDIR/bfdedup.sqlite. Make it before the scheduler opens its queue."""

    serializer = pickle
    is_queue_whole = False  # until the scheduler has closed it

    @classmethod
    def of(cls, crawler: Any) -> JobLedger | None:
        """None unless Scrapy's own scheduler is about to open a queue under JOBDIR."""
        from scrapy.core.scheduler import Scheduler
        from scrapy.utils.misc import load_object

        folder = crawler.settings.get("JOBDIR")
        is_standard = Scheduler in load_object(crawler.settings["SCHEDULER"]).__mro__
        return cls(folder, crawler.spider.name) if folder and is_standard else None

    def __init__(self, folder: str, spider: str) -> None:
        import sqlite3

        os.makedirs(folder, exist_ok=True)
        self._path = os.path.join(folder, "bfdedup.sqlite")
        self._queue = os.path.join(folder, "requests.queue")
        self._backup = os.path.join(folder, "requests.queue.backup")
        self._error_kind = sqlite3.Error
        self._database = sqlite3.connect(self._path, isolation_level=None)
        self._run("PRAGMA locking_mode = EXCLUSIVE")  # against a second process
        # Each change survives the process at once, without waiting for the disk.
        self._run("PRAGMA journal_mode = WAL")
        self._run("PRAGMA synchronous = NORMAL")
        self._run("CREATE TABLE IF NOT EXISTS owner AS SELECT ? AS spider", spider)
        if (owner := self._run("SELECT spider FROM owner").fetchone()[0]) != spider:
            self._database.close()
            raise Error(f"the JOBDIR {folder} holds the crawl of the spider {owner!r}; "
                        f"give {spider!r} a JOBDIR of its own")
        for table in WAITING, POSTPONED:
            self._run(f"CREATE TABLE IF NOT EXISTS {table} (number INTEGER PRIMARY KEY, request)")
        self._last_number: int = max(
            self._run(f"SELECT max(number) FROM {table}").fetchone()[0] or 0
            for table in (WAITING, POSTPONED))

        # The number that SQLite leaves to its user is 1 from a run's start until its clean stop.
        if self._run("PRAGMA user_version").fetchone()[0]:
            shutil.rmtree(self._queue, ignore_errors=True)
            shutil.rmtree(self._backup, ignore_errors=True)
        elif os.path.exists(self._backup):
            shutil.rmtree(self._queue, ignore_errors=True)
            os.rename(self._backup, self._queue)

    def patient(self, function: Callable[..., _Result]) -> Callable[..., _Result]:
        return function

    def stop_work(self) -> _Abandoned:
        return []  # a JOBDIR has one worker

    def hold_back(self, number: int) -> str:
        return WAITING

    def tables(self) -> list[str]:
        return [WAITING, POSTPONED]

    def open(self, queue_length: int, unknown_requests: Iterator[bytes]) -> None:
        """Postpones all that waits, unless the queue has just that. A queue that was saved under
        another filter is destroyed by reading it, so a backup stands in until the ledger has it."""
        waiting_count = self._run(f"SELECT count(*) FROM {WAITING}").fetchone()[0]
        self._run("BEGIN")
        if waiting_count != queue_length:
            shutil.copytree(self._queue, self._backup + ".new", dirs_exist_ok=True)
            os.rename(self._backup + ".new", self._backup)
            for request in unknown_requests:
                self.put(WAITING, self.new_number(), request)
            self._run(f"INSERT INTO {POSTPONED} SELECT * FROM {WAITING}")
            self._run(f"DELETE FROM {WAITING}")
        self._run("PRAGMA user_version = 1")
        self._run("COMMIT")
        shutil.rmtree(self._backup, ignore_errors=True)

    def close(self) -> None:
        if self.is_queue_whole:
            self._run("PRAGMA user_version = 0")
        self._database.close()

    def clear(self) -> None:
        self._run(f"DELETE FROM {POSTPONED}")

    def new_number(self) -> int:
        self._last_number += 1
        return self._last_number

    def put(self, table: str, number: int, request: bytes) -> None:
        self._run(f"INSERT INTO {table} VALUES (?, ?)", number, request)

    def move(self, source: str, number: int, target: str, request: bytes) -> int | None:
        """Returns the entry's new number."""
        self._run("BEGIN")
        self.remove(source, number)
        self.put(target, self.new_number(), request)
        self._run("COMMIT")
        return self._last_number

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

    Requests whose items a worker holds back until its close move to a table of its own, and it
    subscribes to the channel of that name for as long as it lives.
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
        self._own_table = f"held:{self.new_number()}"
        self._subscriptions: dict[str, Any] = {}  # by channel

    def patient(self, function: Callable[..., _Result]) -> Callable[..., _Result]:
        """For the scheduler's methods, after which this worker may hold a request."""
        def call(*arguments: object) -> _Result:
            self._join("working")
            return self._call(function, *arguments)
        return call

    def _call(self, function: Callable[..., _Result], *arguments: object) -> _Result:
        """redis-py gives up at once, so the filter's patience carries it over a short outage."""
        try:
            return function(*arguments)
        except self._error_kind:
            self._wait_for_store()
        try:
            for channel in self._subscriptions:
                self._subscribe(channel)
            return function(*arguments)
        except self._error_kind as error:
            raise LedgerError(f"the Redis of {self._queue_key}", error) from error

    def _join(self, channel: str) -> None:
        if channel not in self._subscriptions:
            self._call(self._subscribe, channel)

    def stop_work(self) -> _Abandoned:
        """Returns what dead workers have left. WAITING is known only to the last one at work."""
        return self._call(self._unsubscribe_and_look)

    def hold_back(self, number: int) -> str:
        """Returns the table that has the entry now, under the same number."""
        self._join(self._own_table)
        if request := self.read(WAITING, number):
            self.put(self._own_table, number, request)
            self._call(self._server.sadd, self._prefix + "tables", self._own_table)
            self.remove(WAITING, number)
        return self._own_table

    def tables(self) -> list[str]:
        """Another worker may move an entry from the last to the first while they are read."""
        return [POSTPONED, WAITING, *self._workers_tables(), POSTPONED]

    def close(self) -> None:
        for subscription in self._subscriptions.values():
            subscription.close()

    def clear(self) -> None:
        self._call(self._server.delete, *(self._prefix + key for key in [*self.tables(), "tables"]))

    def new_number(self) -> int:
        return secrets.randbits(63)

    def put(self, table: str, number: int, request: bytes) -> None:
        self._join("working")
        self._call(self._server.hset, self._prefix + table, number, request)

    def move(self, source: str, number: int, target: str, request: bytes) -> int | None:
        """Returns the entry's new number, or None if another worker has taken it."""
        new_number = self.new_number()
        self.put(target, new_number, request)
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
        found = self._call(lambda: dict(self._server.hscan_iter(self._prefix + table, count=1000)))
        return ((int(number), request) for number, request in found.items())

    def _workers_tables(self) -> list[str]:
        return list(map(os.fsdecode, self._call(self._server.smembers, self._prefix + "tables")))

    def _subscribe(self, channel: str) -> None:
        subscription = self._server.pubsub()
        subscription.subscribe(self._prefix + channel)
        subscription.parse_response()
        if channel in self._subscriptions:
            self._subscriptions[channel].close()
        self._subscriptions[channel] = subscription

    def _unsubscribe_and_look(self) -> _Abandoned:
        if subscription := self._subscriptions.pop("working", None):
            subscription.unsubscribe()
            subscription.parse_response()
            subscription.close()
        moment = self._server.pipeline(transaction=True)
        moment.pubsub_numsub(self._prefix + "working")
        moment.exists(self._queue_key)
        moment.hgetall(self._prefix + WAITING)
        [(_, workers)], has_queue, waiting = moment.execute()
        entries = [(int(number), request) for number, request in waiting.items()]
        abandoned: _Abandoned = [] if workers or has_queue else [(WAITING, entries)]
        for table in self._workers_tables():
            if table == self._own_table or self._server.pubsub_numsub(self._prefix + table)[0][1]:
                continue
            abandoned.append((table, self.entries(table)))
            if not self._server.exists(self._prefix + table):
                self._server.srem(self._prefix + "tables", table)
        return abandoned

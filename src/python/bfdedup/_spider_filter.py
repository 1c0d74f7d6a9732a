"""The filter that a Scrapy project's settings describe, and what it knows a request by.

Scrapy is imported only inside functions, so that the package loads without it.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import shlex
import time
import uuid
from collections.abc import Callable, Collection, Iterable
from contextlib import closing
from functools import partial
from itertools import islice
from typing import Any, TypeVar
from urllib.parse import quote, urldefrag, urlencode

from ._coprocess import Error, Exchange, check, logger
from ._filter import Client
from ._options import Options, word_of

_FINGERPRINTS = "url", "scrapy", "scrapy-redis"

# How long another worker may take to drop the filter.
_DROP_SECONDS = 3

# The claim of a process that was killed on another machine lapses within this time.
LAPSE_SECONDS = 15

_BATCH_SIZE = 16384

_Result = TypeVar("_Result")


class SpiderFilter:
    @classmethod
    def of(cls, crawler: Any, uses_scrapy_redis: bool, suffix: str = "",
           is_for_deltafetch: bool = False) -> SpiderFilter:
        """A `suffix` selects a second filter beside the one that the settings name."""
        settings = crawler.settings
        is_flushed = (settings.getbool("SCHEDULER_FLUSH_ON_START")
                      or not settings.getbool("SCHEDULER_PERSIST"))
        return cls(crawler, _read_options(crawler, uses_scrapy_redis, suffix, is_for_deltafetch),
                   may_be_dropped=uses_scrapy_redis and is_flushed and not is_for_deltafetch)

    def __init__(self, crawler: Any, options: Options, may_be_dropped: bool = False) -> None:
        self._crawler = crawler
        self._fingerprint = crawler.settings.get("BFDEDUP_FINGERPRINT") or "url"
        if self._fingerprint not in _FINGERPRINTS:
            raise Error(f"BFDEDUP_FINGERPRINT is {self._fingerprint!r}, "
                        f"and must be one of {', '.join(_FINGERPRINTS)}")
        self._options = self._scratch_options = options
        self._client = Client(options)
        self._may_be_dropped = may_be_dropped
        self._is_simplehash = False
        self.is_lasting = False  # neither a window nor another worker's drop makes a key new again
        self._earlier_claims_end = 0.0

    def open(self) -> None:
        """So that a wrong option or store stops the crawl at its start."""
        self.wait_for_store()
        info: dict[str, Any] = {"scheme": self._options.known.get("scheme")}
        if not self._options.is_temporary:
            info = self._patiently(self._client.info)
            self.is_lasting = not (info.get("window_seconds") or self._may_be_dropped)
            self._scratch_options = Options([
                "--temp", "--error-rate=1e-12", f"--normalize={info.get('normalize', 'none')}",
                *(f"--ignore-param={name}" for name in info.get("ignored_params", ()))])
        if info.get("in_flight"):
            self._earlier_claims_end = time.monotonic() + LAPSE_SECONDS
        self._is_simplehash = info.get("scheme") == "simplehash"
        if self._is_simplehash and self._fingerprint == "url":
            logger.warning(
                "This filter has the scheme simplehash, which takes many URLs for one. A bitmap "
                "from another Scrapy filter holds fingerprints, and not URLs: set "
                "BFDEDUP_FINGERPRINT to 'scrapy' or 'scrapy-redis'. See `man bfdedup-python`.")

    def wait_for_store(self) -> None:
        """For --timeout at most. A claim that is given up needs the store, and is not counted."""
        self._claim_and_release([uuid.uuid4().hex])

    def close(self) -> None:
        self._client.close()

    def drop(self) -> None:
        self._client.close()
        self._client = Client(self._options)
        if not self._options.is_temporary:
            result = self._options.run("drop", "--yes")
            if result.returncode != 0 and "does not exist" not in result.stderr:
                raise Error(result.stderr.strip())

    def scratch(self) -> SpiderFilter:
        """An empty filter with the same normal form, which only bfdedup knows."""
        return SpiderFilter(self._crawler, self._scratch_options)

    def ask(self, verb: bytes, keys: Iterable[str]) -> list[bytes]:
        replies, keys = [], iter(keys)
        while batch := list(islice(keys, _BATCH_SIZE)):
            replies += check(self._patiently(partial(self._exchange, verb, batch)))
        return replies

    def claim(self, key: str, is_patient: bool) -> bytes:
        """Returns an error too, as at the limit on claims. Patience waits out the claims of a
        killed run: from a container that was started anew, they look alive until they lapse."""
        while True:
            [verdict] = self._patiently(partial(self._exchange, b"claim", [key]))
            if verdict != b"busy" or not is_patient or time.monotonic() > self._earlier_claims_end:
                return verdict
            time.sleep(0.1)

    def seen_of(self, keys: Collection[str]) -> set[str]:
        return {key for key, verdict in zip(keys, self.ask(b"has", keys)) if verdict == b"seen"}

    def among(self, keys: Iterable[str], candidates: Collection[str]) -> set[str]:
        """The candidates that are one of the keys, in any spelling."""
        if not candidates:
            return set()
        with closing(self.scratch()) as scratch:
            scratch.ask(b"add", keys)
            return scratch.seen_of(candidates)

    def is_among(self, key: str, keys: list[str]) -> bool:
        """The same for a few, without starting a process. All get a user name that no real URL has,
        and are claimed in turn: the last is refused only if an earlier one was for the same URL."""
        if key in keys or "://" not in key or not keys:
            return key in keys
        user = f"://{uuid.uuid4().hex}@"
        disguised = [url.replace("://", user, 1) for url in [*keys, key]]
        return self._claim_and_release(disguised)[-1] != b"new"

    def forget(self, keys: Iterable[str]) -> None:
        if not self._is_simplehash:  # whose bits cannot be taken back
            self.ask(b"forget", keys)

    def key(self, request: Any) -> str:
        """The text that a request is known by."""
        if self._fingerprint == "scrapy-redis":
            from w3lib.url import canonicalize_url
            fields = {"body": request.body.hex(), "method": request.method,
                      "url": canonicalize_url(request.url)}
            return hashlib.sha1(json.dumps(fields, sort_keys=True).encode()).hexdigest()
        fingerprinter = self._crawler.request_fingerprinter
        is_standard = type(fingerprinter).__module__ == "scrapy.utils.request"
        is_plain = (request.method == "GET" and not request.body
                    and not ("#" in request.url and request.meta.get("verbatim_url")))
        if self._fingerprint == "url" and is_standard and is_plain:
            return str(urldefrag(request.url).url)
        return str(fingerprinter.fingerprint(request).hex())

    def store_name(self) -> str:
        """Without the parts of an address that can hold a password."""
        known = self._options.known
        if known.get("local") or self._options.is_temporary:
            return known.get("local") or "its scratch filter"
        environment = {**os.environ, **self._options.environment}
        address = known.get("redis") or environment.get("BFDEDUP_REDIS") or "127.0.0.1:6379"
        return "Redis at " + re.sub(r"^(\w[\w+]*://)?.*@", r"\1", address).partition("?")[0]

    def _exchange(self, verb: bytes, keys: list[str]) -> list[bytes]:
        replies = self._client.coprocess().run(Exchange(self._client.requests(verb, keys)))
        if self._may_be_dropped and verb in (b"done", b"release"):  # the claims went with a drop
            lost = [key for key, reply in zip(keys, replies) if reply != b"ok"]
            return self._exchange(b"add", lost) if lost and verb == b"done" else []
        return replies

    def _patiently(self, function: Callable[[], _Result]) -> _Result:
        """A worker that has scrapy-redis clear the filter ends the others' coprocesses. They go on
        with an empty one."""
        give_up_time = None
        while True:
            try:
                return function()
            except Error:
                give_up_time = give_up_time or time.monotonic() + _DROP_SECONDS
                if not self._may_be_dropped or time.monotonic() > give_up_time:
                    raise
            time.sleep(0.1)

    def _claim_and_release(self, keys: list[str]) -> list[bytes]:
        replies = self._patiently(partial(self._exchange, b"claim", keys))
        self.ask(b"release", [key for key, reply in zip(keys, replies) if reply == b"new"])
        return replies


def _read_options(crawler: Any, uses_scrapy_redis: bool, suffix: str, is_private: bool) -> Options:
    """Spiders share a filter that `is_private` only if the options give it a --key."""
    spider = getattr(crawler, "spider", None) or getattr(crawler, "spidercls", None)
    name = str(getattr(spider, "name", ""))
    words = crawler.settings.get("BFDEDUP_OPTIONS") or []
    words = shlex.split(words) if isinstance(words, str) else list(map(word_of, words))
    options = Options(word.replace("%(spider)s", name) for word in words)
    known = options.known
    if uses_scrapy_redis and not options.names_store:
        options.environment = _scrapy_redis_server(crawler.settings)
        if options.environment:
            known.pop("local", None)
    if known.get("local"):
        if is_private and "%(spider)s" not in Options(words).known["local"]:
            known["local"] += "." + quote(name, safe="")
        known["local"] += suffix and f".{suffix}"
    elif not options.is_temporary:
        ambient = os.getenv("BFDEDUP_KEY")
        is_named = is_private or (uses_scrapy_redis and not ambient)
        known.setdefault("key", (f"{name}:" if is_named else "") + (ambient or "bfdedup"))
        known["key"] += suffix and f":{suffix}"
    return options


def _scrapy_redis_server(settings: Any) -> dict[str, str]:
    """The environment that points bfdedup at the server of scrapy-redis's settings, if any. As in
    redis-py, what the URL says comes before the other settings."""
    given = dict(settings.getdict("REDIS_PARAMS"))
    for name in "url", "host", "port", "db":
        given[name] = settings.get(f"REDIS_{name.upper()}") or given.get(name)
    if not any(map(given.get, ["url", "host", "port", "db", "password", "unix_socket_path"])):
        return {}
    if given["url"]:
        from redis import ConnectionPool

        if not given["url"].startswith(("redis:", "rediss:", "unix:")):  # for another client class
            return {"BFDEDUP_REDIS": given["url"], "BFDEDUP_LOCAL": ""}
        given.update(ConnectionPool.from_url(given["url"]).connection_kwargs)
        given.update(ssl=given["url"].startswith("rediss:"), unix_socket_path=given.get("path"))
    if given.get("ssl_cert_reqs", "") in (None, 0, 1, 2):  # the constants of the module ssl
        given["ssl_cert_reqs"] = "required" if given["ssl_cert_reqs"] else "none"
    host = given["host"] or "localhost"
    host = f"[{host}]" if ":" in host else host
    address = f"{'rediss' if given.get('ssl') else 'redis'}://{host}:{given['port'] or 6379}"
    if given.get("unix_socket_path"):
        address = f"unix://{quote(given['unix_socket_path'])}"
    query = {name: value for name, value in given.items() if value not in (None, "") and (
        name in ("db", "username") or (name.startswith("ssl_") and given.get("ssl")))}
    password = {"BFDEDUP_PASSWORD": str(given["password"])} if given.get("password") else {}
    return {"BFDEDUP_REDIS": f"{address}?{urlencode(query, quote_via=quote)}".rstrip("?"),
            "BFDEDUP_LOCAL": "", **password}

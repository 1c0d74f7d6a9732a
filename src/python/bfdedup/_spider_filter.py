"""The filter that a Scrapy project's settings describe, and what it knows a request by.

Scrapy is imported only inside functions, so that the package loads without it.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import shlex
import subprocess
import time
import uuid
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote, urldefrag

from ._coprocess import Error, logger
from ._filter import Client
from ._options import Options

_FINGERPRINTS = "url", "scrapy", "scrapy-redis"

# How long another worker may take to drop the filter.
_DROP_SECONDS = 3

# The claim of a process that was killed on another machine lapses within this time.
LAPSE_SECONDS = 15


class SpiderFilter:
    """A `suffix` selects a second filter beside the one that the settings name. One that
    `is_cleared` is dropped whenever scrapy-redis empties its queue."""

    def __init__(self, crawler: Any, uses_scrapy_redis: bool, suffix: str = "",
                 is_cleared: bool = True) -> None:
        self._crawler = crawler
        self._fingerprint = crawler.settings.get("BFDEDUP_FINGERPRINT") or "url"
        if self._fingerprint not in _FINGERPRINTS:
            raise Error(f"BFDEDUP_FINGERPRINT is {self._fingerprint!r}, "
                        f"and must be one of {', '.join(_FINGERPRINTS)}")
        self._options = _read_options(crawler, uses_scrapy_redis, suffix)
        self._client = Client(self._options)
        self._is_simplehash = False
        self._earlier_claims_end = 0.0
        settings = crawler.settings
        self._may_be_dropped = uses_scrapy_redis and is_cleared and (
            settings.getbool("SCHEDULER_FLUSH_ON_START")
            or not settings.getbool("SCHEDULER_PERSIST"))

    def open(self) -> None:
        """So that a wrong option or store stops the crawl at its start."""
        self.wait_for_store()
        info = self._info()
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
            result = self._run("drop", "--yes")
            if result.returncode != 0 and "does not exist" not in result.stderr:
                raise Error(result.stderr.strip())

    def ask(self, verb: bytes, keys: Iterable[str]) -> list[bytes]:
        """The verb `add` is the package's own, which waits until the keys are stored."""
        keys = list(keys)
        give_up_time = None
        while True:
            try:
                return self._ask(verb, keys) if keys else []
            except Error:
                # A worker that has scrapy-redis clear the filter ends the others' coprocesses,
                # and their claims. They go on with an empty one.
                give_up_time = give_up_time or time.monotonic() + _DROP_SECONDS
                if not self._may_be_dropped or time.monotonic() > give_up_time:
                    raise
            time.sleep(0.1)
            if verb == b"release":
                return []
            if verb == b"done":
                verb = b"add"

    def claim_patiently(self, key: str) -> bytes:
        """Waits out the claims of a killed run. If its container was started anew, they look like
        those of a live worker until they lapse."""
        [verdict] = self.ask(b"claim", [key])
        while verdict == b"busy" and time.monotonic() < self._earlier_claims_end:
            time.sleep(0.1)
            [verdict] = self.ask(b"claim", [key])
        return verdict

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
        is_plain = request.method == "GET" and not request.body
        if self._fingerprint == "url" and is_standard and is_plain:
            return str(urldefrag(request.url).url)
        return str(fingerprinter.fingerprint(request).hex())

    def is_respelled_redirect(self, request: Any, key: str) -> bool:
        """Whether it follows a redirect from another spelling of its own URL, such as /dir for
        /dir/. The filter then knows it, although its page has not been fetched."""
        sources = [urldefrag(url).url for url in request.meta.get("redirect_urls", [])]
        if not sources or urldefrag(request.url).url in sources:
            return False
        keys = [self.key(request.replace(url=url)) for url in sources]
        if key in keys or "://" not in key:
            return key in keys
        # Only bfdedup knows the normal form. So all get a user name that no real URL has, and are
        # claimed in turn: the last claim is refused only if an earlier one was for the same URL.
        user = f"://{uuid.uuid4().hex}@"
        disguised = [url.replace("://", user, 1) for url in [*keys, key]]
        return self._claim_and_release(disguised)[-1] != b"new"

    def store_name(self) -> str:
        """Without the parts of an address that can hold a password."""
        known = self._options.known
        if known.get("local") or self._options.is_temporary:
            return known.get("local") or "its scratch filter"
        environment = {**os.environ, **self._options.environment}
        address = known.get("redis") or environment.get("BFDEDUP_REDIS") or "127.0.0.1:6379"
        return "Redis at " + re.sub(r"^(\w[\w+]*://)?.*@", r"\1", address).partition("?")[0]

    def _ask(self, verb: bytes, keys: list[str]) -> list[bytes]:
        if verb == b"add":
            return self._client.add(self._client.requests(b"claim", keys))
        return self._client.ask(b"".join(self._client.requests(verb, keys)))

    def _claim_and_release(self, keys: list[str]) -> list[bytes]:
        replies = self.ask(b"claim", keys)
        self.ask(b"release", [key for key, reply in zip(keys, replies) if reply == b"new"])
        return replies

    def _info(self) -> dict[str, Any]:
        printed = "" if self._options.is_temporary else self._run("info", "--stats=json").stdout
        return {"scheme": self._options.known.get("scheme"), **json.loads(printed or "{}")}

    def _run(self, *words: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            self._options.store_command(*words), env={**os.environ, **self._options.environment},
            stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")


def _read_options(crawler: Any, uses_scrapy_redis: bool, suffix: str) -> Options:
    spider = getattr(crawler, "spider", None) or getattr(crawler, "spidercls", None)
    name = str(getattr(spider, "name", ""))
    words = crawler.settings.get("BFDEDUP_OPTIONS") or []
    words = shlex.split(words) if isinstance(words, str) else words
    options = Options(os.fspath(word).replace("%(spider)s", name) for word in words)
    known = options.known
    if uses_scrapy_redis and not options.names_store:
        options.environment = _scrapy_redis_server(crawler.settings)
        if options.environment:
            known.pop("local", None)
    if known.get("local"):
        known["local"] += suffix and f".{suffix}"
    elif not options.is_temporary:
        default = f"{name}:bfdedup" if uses_scrapy_redis else "bfdedup"
        known.setdefault("key", os.getenv("BFDEDUP_KEY") or default)
        known["key"] += suffix and f":{suffix}"
    return options


def _scrapy_redis_server(settings: Any) -> dict[str, str]:
    """The environment that points bfdedup at the server of scrapy-redis's settings, if any."""
    given = dict(settings.getdict("REDIS_PARAMS"))
    for name in "url", "host", "port", "db":
        given[name] = settings.get(f"REDIS_{name.upper()}") or given.get(name)
    given = {name: str(value) for name, value in given.items() if value}
    if given.keys().isdisjoint(["url", "host", "port", "db", "password", "unix_socket_path"]):
        return {}
    host = given.get("host", "localhost")
    user = quote(given["username"], safe="") + "@" if "username" in given else ""
    if "url" in given:
        address = given["url"]
    elif "unix_socket_path" in given:
        address = f"unix://{user}{quote(given['unix_socket_path'])}"
    else:
        scheme = "rediss" if "ssl" in given else "redis"
        host = f"[{host}]" if ":" in host else host
        address = f"{scheme}://{user}{host}:{given.get('port', 6379)}"
    if "url" not in given:
        names = "db", "ssl_ca_certs", "ssl_certfile", "ssl_keyfile"
        query = "&".join(f"{name}={quote(given[name])}" for name in names if name in given)
        address += query and f"?{query}"
    password = {"BFDEDUP_PASSWORD": given["password"]} if "password" in given else {}
    return {"BFDEDUP_REDIS": address, "BFDEDUP_LOCAL": "", **password}

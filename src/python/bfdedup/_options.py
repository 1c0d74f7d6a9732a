"""How to start bfdedup: where the program is, and the words of its command line."""

from __future__ import annotations

import argparse
import os
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Union
from urllib.parse import quote

from ._coprocess import Error

# These say how to reach a filter, and so go with every command.
_STORE_OPTIONS = "redis local key timeout cacert cert cert-key insecure scheme".split()


def _find_program() -> str:
    """The binary that was installed with this package, or else the one on PATH."""
    package = Path(__file__).absolute().parent
    places = [
        package / "bfdedup",  # the link that `make install` leaves
        package.parent / "bin/bfdedup",  # pip install --target
    ]
    if package.match("lib*/*/*-packages/bfdedup"):
        places.append(package.parents[3] / "bin/bfdedup")  # any other pip install
    return next((str(place) for place in places if place.is_file()), "bfdedup")


_PROGRAM = _find_program()

Word = Union[str, int, float, "os.PathLike[str]"]


def word_of(option: Word) -> str:
    if isinstance(option, float):
        return f"{option:.15g}"  # so that 1e9 is a whole number
    return str(option) if isinstance(option, int) else os.fspath(option)


class Options:
    """bfdedup's options. Those that the package must understand are parsed into `known`, by their
    long names, and the others are passed on as they are."""

    def __init__(self, words: Iterable[str]) -> None:
        parser = argparse.ArgumentParser(add_help=False, exit_on_error=False)
        for spellings in ("-r", "--redis"), ("-l", "--local"), ("-k", "--key"):
            parser.add_argument(*spellings)
        for name in "timeout", "cacert", "cert", "cert-key", "scheme":
            parser.add_argument(f"--{name}", dest=name)
        for flags in ("--temp",), ("--insecure",), ("-z", "--null"), ("-q", "--quiet"):
            parser.add_argument(*flags, action="store_const", const="")
        parser.add_argument("--stats", default="none")
        try:
            parsed, self._others = parser.parse_known_args(list(words))
        except argparse.ArgumentError as error:
            raise Error(str(error)) from None
        self.known = {name: value for name, value in vars(parsed).items() if value is not None}
        self.environment: dict[str, str] = {}  # for passwords, which arguments would show to all
        self.is_temporary = "temp" in self.known
        self.names_store = bool(parsed.redis or parsed.local or self.is_temporary)
        self.terminator = b"\0" if "null" in self.known else b"\n"

        if not self.names_store and os.getenv("BFDEDUP_LOCAL") and not os.getenv("BFDEDUP_REDIS"):
            self.known.setdefault("local", os.environ["BFDEDUP_LOCAL"])
        if self.known.get("local"):
            # The program may change its directory before a coprocess starts.
            self.known["local"] = os.path.join(os.getcwd(), self.known["local"])

    def coprocess_command(self, name: str | None) -> list[str]:
        return [_PROGRAM, "--coprocess", *_spell(self._known_for(name)), *self._others]

    def run(self, *words: str, name: str | None = None) -> subprocess.CompletedProcess[str]:
        """For a command such as `drop`, which refuses the options that only a run takes."""
        known = {key: word for key, word in self._known_for(name).items() if key in _STORE_OPTIONS}
        try:
            return subprocess.run(
                [_PROGRAM, *words, *_spell(known)], env={**os.environ, **self.environment},
                stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
        except OSError as error:
            raise Error(f"cannot start bfdedup: {error}") from error

    def _known_for(self, name: str | None) -> dict[str, str]:
        known = dict(self.known)
        if name is not None and known.get("local"):
            known["local"] += "." + quote(name, safe="")
        elif name is not None and not self.is_temporary:
            known["key"] = name
        return known


def _spell(known: dict[str, str]) -> list[str]:
    flags = "temp", "insecure", "null", "quiet"
    return [f"--{name}" if name in flags else f"--{name}={value}" for name, value in known.items()]

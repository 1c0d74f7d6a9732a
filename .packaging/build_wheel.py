"""Packs the Python package and the program: build_wheel.py FOLDER VERSION PROGRAM [LIBRARY...]

The libraries are those that are linked into the program. Their licence notices go with it.
"""

import base64
import hashlib
import re
import stat
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

METADATA = """\
Metadata-Version: 2.1
Name: bfdedup
Version: {version}
Summary: Fetch each URL once: a Bloom filter in Redis or a file, for Python, asyncio and Scrapy
Requires-Python: >=3.9
Description-Content-Type: text/plain

"""


def notices(libraries: list[str]) -> dict[str, bytes]:
    """Debian's copyright files, and the full licences that they point to."""
    found = {}
    for library in libraries:
        owner = subprocess.check_output(["dpkg-query", "-S", f"/usr/lib/*/lib{library}.a"])
        package = owner.decode().partition(":")[0]
        text = found[package] = Path("/usr/share/doc", package, "copyright").read_bytes()
        for licence in Path("/usr/share/common-licenses").iterdir():
            if re.search(re.escape(bytes(licence)) + rb"(?![-\w]|\.\d)", text):
                found[licence.name] = licence.read_bytes()
    return found


def platform_tag(program: bytes, is_static: bool) -> str:
    """With a manylinux tag, pip refuses the wheel on a system whose glibc is too old for it."""
    tag = sysconfig.get_platform().replace("-", "_")
    needed = [int(minor) for minor in re.findall(rb"\0GLIBC_2\.(\d+)", program)]
    return tag.replace("linux", f"manylinux_2_{max(needed)}") if is_static and needed else tag


def record_line(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=")
    return f"{name},sha256={digest.decode()},{len(content)}\n"


def main(folder: str, version: str, program_path: str, *libraries: str) -> None:
    program = Path(program_path).read_bytes()
    tag = f"py3-none-{platform_tag(program, is_static=bool(libraries))}"
    data, info = f"bfdedup-{version}.data", f"bfdedup-{version}.dist-info"

    package = Path("src/python/bfdedup")
    files = {f"bfdedup/{path.name}": path.read_bytes()
             for path in sorted([*package.glob("*.py"), package / "py.typed"])}
    files[f"{data}/scripts/bfdedup"] = program
    for page in [Path("bfdedup.1"), *sorted(Path("man").glob("*.[57]"))]:
        files[f"{data}/data/share/man/man{page.suffix[1:]}/{page.name}"] = page.read_bytes()
    for name, notice in sorted(notices(list(libraries)).items()):
        files[f"{info}/licenses/{name}"] = notice
    metadata = METADATA.format(version=version).encode()
    files[f"{info}/METADATA"] = metadata + Path("README").read_bytes()
    files[f"{info}/WHEEL"] = (
        f"Wheel-Version: 1.0\nGenerator: bfdedup\nRoot-Is-Purelib: false\nTag: {tag}\n".encode())
    record = "".join(record_line(name, content) for name, content in files.items())
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()

    path = Path(folder, f"bfdedup-{version}-{tag}.whl")
    with zipfile.ZipFile(path, "w") as wheel:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (stat.S_IFREG | (0o755 if content is program else 0o644)) << 16
            wheel.writestr(entry, content, zipfile.ZIP_DEFLATED)
    print(path)


main(*sys.argv[1:])

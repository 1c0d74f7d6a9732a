"""How pip builds from a checkout: by `make wheel`, with nothing to download."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path


class UnsupportedOperation(Exception):
    """Tells a frontend to build the wheel directly."""


def build_wheel(wheel_directory: str, config_settings: object = None,
                metadata_directory: object = None) -> str:
    root = Path(__file__).resolve().parents[2]
    with tempfile.TemporaryDirectory() as folder:
        command = ["make", f"-j{len(os.sched_getaffinity(0))}", "-C", str(root), "wheel",
                   f"PYTHON={sys.executable}", f"WHEEL_DIR={folder}"]
        if not shutil.which("make") or subprocess.run(command).returncode != 0:
            sys.exit("Building bfdedup needs make, a C compiler and the libraries that its README "
                     "lists. On Debian or Ubuntu, `make deps wheel` in a checkout installs them.")
        [wheel] = Path(folder).iterdir()
        shutil.copy(wheel, wheel_directory)
    return wheel.name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    raise UnsupportedOperation("the C source lies outside this folder; `make dist` packs it all")

"""Prints the folder for the Python package, given the prefix of an installation."""

import site
import sys
import sysconfig


def site_dir(prefix: str) -> str:
    # Python's own place for what the administrator installs, also outside /usr/local.
    if prefix == "/usr/local":
        return sysconfig.get_path("purelib")
    for folder in [*site.getsitepackages(), site.getusersitepackages()]:
        if folder.startswith(f"{prefix}/lib"):
            return folder
    return sysconfig.get_path("purelib", "posix_user", {"userbase": prefix})


print(site_dir(sys.argv[1].rstrip("/")))

"""Ask a bfdedup filter from Python. `man bfdedup-python` is the manual.

    seen = BloomFilter("--redis", "cache:6379")
    with seen.claim(url) as is_mine:
        if is_mine:
            fetch(url)

Each filter is served by one `bfdedup --coprocess`, started when it is first needed. What that
writes to standard error goes to the logger "bfdedup".
"""

from ._async_filter import AsyncBloomFilter
from ._coprocess import Error
from ._deltafetch import DeltaFetch
from ._dupefilter import DupeFilter
from ._filter import BloomFilter

__all__ = ["AsyncBloomFilter", "BloomFilter", "DeltaFetch", "DupeFilter", "Error"]

# Tracebacks and pickles show the public names.
for _name in __all__:
    globals()[_name].__module__ = __name__

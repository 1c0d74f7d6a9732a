"""pool.py START_METHOD: four workers add one URL eight times, to filters that they get in three
ways. Prints how often it was new to the two lasting ones, and how often --temp was refused."""
import multiprocessing
import sys

from bfdedup import BloomFilter, Error

seen = BloomFilter()
scratch = BloomFilter("--temp")


def add(passed):
    method = multiprocessing.get_start_method()
    try:
        scratch.add(method)
        is_refused = False
    except Error:
        is_refused = True
    return seen.add(f"{method} global"), passed.add(f"{method} passed"), is_refused


if __name__ == "__main__":
    multiprocessing.set_start_method(sys.argv[1])
    seen.add("the parent has a coprocess")
    with multiprocessing.Pool(4) as pool:
        print(*map(sum, zip(*pool.map(add, [seen] * 8))))

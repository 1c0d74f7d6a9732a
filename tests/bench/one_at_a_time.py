"""one_at_a_time.py SEED SECONDS bfdedup|sadd PORT

Adds one link at a time, checks each answer, and prints the links a second. Four links in five
repeat earlier ones. The first is not timed, and SEED must be new to the filter.
"""

import random
import sys
import time

MOST_LOST = 5  # to false positives


def crawl(add, seed, seconds):
    def link(number):
        return f"https://www.site{seed}.example/posts/notes-on-crawling/{10**15 + number}"

    chance = random.Random(seed)
    add(link(0))
    distinct = 1
    count = lost = 0
    start = time.monotonic()
    while time.monotonic() < start + seconds:
        lost += not add(link(distinct))
        distinct += 1
        for _ in range(4):
            if add(link(chance.randrange(distinct))):
                sys.exit("a repeat was called new")
        count += 5
    if lost > MOST_LOST:
        sys.exit(f"{lost} new links were called seen")
    return count / (time.monotonic() - start)


def main():
    seed, seconds, tool, port = sys.argv[1:]
    if tool == "sadd":
        import redis

        client = redis.Redis("127.0.0.1", int(port))
        rate = crawl(lambda link: client.sadd("set", link), int(seed), float(seconds))
    else:
        import bfdedup

        with bfdedup.BloomFilter("--redis", f"127.0.0.1:{port}") as seen:
            rate = crawl(seen.add, int(seed), float(seconds))
    print(round(rate))


main()

"""simplehash.py BITMAP: dedups standard input by the scheme's formula, and saves the bitmap."""

import sys

BITS = 2**25
SEEDS = (5, 7, 11, 13, 31, 37, 61)


def offset(text, seed):
    result = 0
    for character in text:
        result = (result * (seed + 1) + ord(character)) % BITS
    return result


taken = set()
for line in sys.stdin.buffer.read().decode("utf-8-sig").split("\n"):
    offsets = {offset(line, seed) for seed in SEEDS}
    if not offsets <= taken:
        sys.stdout.buffer.write(line.encode() + b"\n")
    taken |= offsets

bitmap = bytearray(BITS // 8)
for bit in taken:
    bitmap[bit // 8] |= 0x80 >> bit % 8
with open(sys.argv[1], "wb") as file:
    file.write(bitmap)

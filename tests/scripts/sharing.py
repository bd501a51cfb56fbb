"""Prints the stops, atomic writes and locks for each GiB that 64 busy threads free.

python -m scripts.sharing
"""

from statistics import median

from harness.sharing import MANY_PROCESSORS, count_sharing

ROUNDS, GIBIBYTES = 3, 16

if __name__ == "__main__":
    for processors, changes in {"64 processors": [MANY_PROCESSORS], "this machine": []}.items():
        for kind in ("small", "large"):
            rounds = [count_sharing(kind, GIBIBYTES, *changes) for _ in range(ROUNDS)]
            stops, writes, locks = map(median, zip(*rounds, strict=True))
            print(
                f"{processors}, {kind}: {stops:.1f} stops, {writes:,.0f} writes, {locks:,.0f} locks"
            )

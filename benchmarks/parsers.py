"""How each parser's time grows when a troublesome text gets 16 times longer. Linear is 16."""

import contextlib
import time

from subagents._core.context import Unreadable
from tests.subagents.parsers import PARSERS, PIECES

OPENINGS = ["", "Action: search\nAction Input: ", "Action: ", "#E1 = search[a]\n", '{"steps": ']
SMALL = 2000


def seconds(parser, text, tries):
    best = float("inf")
    for _ in range(tries):
        began = time.process_time()
        with contextlib.suppress(Unreadable):
            parser(text)
        best = min(best, time.process_time() - began)
    return best


def main():
    for name, parser in PARSERS.items():
        worst, slowest = (0.0, ""), 0.0
        for opening in OPENINGS:
            for piece in PIECES:
                small, large = (opening + piece * (n // len(piece)) for n in (SMALL, 16 * SMALL))
                long = seconds(parser, large, 2)
                slowest = max(slowest, long / len(large))
                if long > 0.0005:  # below that the clock's noise would be measured
                    worst = max(worst, (long / seconds(parser, small, 5), opening + piece))
        growth = f"{worst[0]:.0f}x on {worst[1]!r}" if worst[0] else "too quick to measure"
        print(f"{name:13} at most {slowest * 1e6:.2f} µs a character; worst growth {growth}")


if __name__ == "__main__":
    main()

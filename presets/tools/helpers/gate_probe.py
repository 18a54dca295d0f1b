"""Notes which of gate's probes have run, in a file that every process of the tests appends to."""

import os

TRAIL = os.path.join(os.path.dirname(__file__), "trail")

# Taken now, since a test may replace what `os` has.
_write = os.write
_trail = os.open(TRAIL, os.O_WRONLY | os.O_APPEND | os.O_CREAT)

seen: "set[int]" = set()


def hit(probe: int) -> None:
    if probe not in seen:
        seen.add(probe)
        _write(_trail, b"%d\n" % probe)

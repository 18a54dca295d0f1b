"""Times commands side by side, interleaved so that a busy moment hits them all alike."""

import contextlib
import ctypes
import os
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36


@dataclass
class Entrant:
    name: str
    command: list[str]
    folder: Path
    before: Callable[[], object] = lambda: None
    exit_code: int = 0


@dataclass
class Result:
    seconds: float
    megabytes: float
    cpu_seconds: float = 0


def processor_seconds() -> float:
    """Of all that has been started. That includes gate's supervisor, which ends just after gate does."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    deadline = time.monotonic() + 1
    with contextlib.suppress(ChildProcessError):
        while time.monotonic() < deadline:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                time.sleep(0.001)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def once(entrant: Entrant) -> Result:
    entrant.before()
    used = processor_seconds()
    start = time.perf_counter()
    child = subprocess.Popen(
        entrant.command, cwd=entrant.folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(child.pid, 0)
    seconds = time.perf_counter() - start
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode != entrant.exit_code:
        raise SystemExit(f"{entrant.command} exited with {child.returncode} in {entrant.folder}")
    return Result(seconds, usage.ru_maxrss / 1024, processor_seconds() - used)


def race(entrants: list[Entrant], rounds: int) -> dict[str, Result]:
    """The median time and the greatest memory of each, after one round of warming up."""
    results = [[once(entrant) for entrant in entrants] for _ in range(rounds + 1)][1:]
    return {
        entrant.name: Result(
            statistics.median(r.seconds for r in own),
            max(r.megabytes for r in own),
            statistics.median(r.cpu_seconds for r in own),
        )
        for entrant, own in zip(entrants, zip(*results, strict=True), strict=True)
    }


def times(results: dict[str, Result], against: str) -> str:
    ratio = results["gate"].seconds / results[against].seconds
    each = ", ".join(f"{name} {result.seconds * 1000:.1f} ms" for name, result in results.items())
    return f"{ratio:.2f} × {against} ({each})"


def write(folder: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def repository(folder: Path, files: dict[str, str]) -> None:
    write(folder, {**files, ".gitignore": ".turbo\n.task\n.ninja_log\nflood\n"})
    commit = "git -c user.name=bench -c user.email=bench@example.com -c gc.auto=0 commit -qm files"
    subprocess.run(f"git init -q && git add -A && {commit}", shell=True, cwd=folder, check=True)

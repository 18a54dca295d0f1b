"""Measures test selection in a checkout whose packages are installed, and whose tests pass under `gate run`.

    selection.py replay CHECKOUT SOURCES 'TEST COMMAND' [--commits 30] [--testmon]
    selection.py faults CHECKOUT SOURCES 'TEST COMMAND' [--edits 100] [--seed 1]
    selection.py recording CHECKOUT SOURCES 'TEST COMMAND'
    selection.py shards CHECKOUT SOURCES 'TEST COMMAND'

SOURCES is the folder of the project's code. The checkout is edited and moved between commits, so make one for this.
"""

import argparse
import json
import os
import random
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from measure import processor_seconds

GATE = ["gate", "run", "quick", "--only", "tests", "--rerun_count=0", "--format", "json"]
SOURCE = re.compile(r"\.(py|[jt]s)$")
# Each is a pattern for a part of a line, and what takes its place.
EDITS = [
    (r" == ", " != "),
    (r" != ", " == "),
    (r" === ", " !== "),
    (r" !== ", " === "),
    (r" and ", " or "),
    (r" && ", " || "),
    (r"\bTrue\b", "False"),
    (r"\bFalse\b", "True"),
    (r"\btrue\b", "false"),
    (r"\bif (?=\w)(?!not)", "if not "),
    (r"\bif \((?!!)", "if (!"),
    (r"(?<![\w.\"'])(\d+)\b(?![.\"'])", r"\1 + 1"),
    (r'(?<!")"([\w/ -]+)"(?!")', r'"\1x"'),
    (r"= None\b", "= 0"),
    (r"^(\s*)return \w.*[^,(\[{]$", r"\1return"),
    (r"^(\s*)[\w.]+ = .*[^,(\[{]$", r"\1"),
    (r"^(\s*)@\w.*[^(]$", r"\1"),
    (r"\b(def|function|class) (\w+)", r"\1 \2x"),
    (r"^from \S+ import .*[^(]$", ""),
]


@dataclass
class Done:
    passed: bool
    cpu: float
    seconds: float
    output: str

    def reused(self) -> int:
        return sum(step.get("reused_tests", 0) for step in json.loads(self.output)["steps"])


def run(command: list[str] | str, limit: int = 600) -> Done:
    used, start = processor_seconds(), time.perf_counter()
    words = ["bash", "-c", command] if isinstance(command, str) else command
    with tempfile.TemporaryFile("w+") as output:
        code = subprocess.call(["timeout", str(limit), *words], stdout=output, stderr=subprocess.DEVNULL)
        output.seek(0)
        seconds = time.perf_counter() - start
        return Done(code == 0, processor_seconds() - used, seconds, output.read())


def git(*words: str) -> str:
    return subprocess.run(["git", *words], check=True, capture_output=True, text=True).stdout


def shares(name: str, values: list[float]) -> str:
    return f"{name}: median {statistics.median(values):.0%}, mean {statistics.mean(values):.0%} of the whole suite's CPU"


def replay(options: argparse.Namespace) -> None:
    commits = git(
        "log", "--first-parent", "--format=%H", f"-{options.commits}", "--", options.sources
    ).split()
    gate: list[float] = []
    testmon: list[float] = []
    # With plain `--testmon`, a `-k` in the command turns selection off.
    with_testmon = f"{options.command} --testmon-forceselect"
    for commit in reversed(commits):
        # The commits between two that touch code are brought in unmeasured.
        git("checkout", "-q", "--detach", f"{commit}~")
        before = run([*GATE, "--base", "HEAD~"])
        if options.testmon:
            run(with_testmon)
        git("checkout", "-q", "--detach", commit)
        whole = run(options.command)
        selected = run([*GATE, "--base", "HEAD~"])
        if before.passed and selected.passed and whole.passed:
            gate.append(selected.cpu / whole.cpu)
            testmon += [run(with_testmon).cpu / whole.cpu] if options.testmon else []
        print(commit[:8], f"{selected.cpu / whole.cpu:.0%}", selected.passed, selected.reused(), flush=True)
    assert gate, "the tests must pass"
    print(f"{len(gate)} commits that pass", shares("gate", gate), sep="\n")
    if testmon:
        print(shares("pytest-testmon", testmon))


def recording(options: argparse.Namespace) -> None:
    ratios: list[float] = []
    for _ in range(5):
        shutil.rmtree(os.environ["GATE_CACHE_DIR"], ignore_errors=True)
        whole, recorded = run(options.command), run([*GATE, "--scope", "full"])
        assert whole.passed and recorded.passed, "the tests must pass"
        ratios.append(recorded.cpu / whole.cpu)
    print(
        f"recording: {statistics.median(ratios):.2f} × a plain run, from {min(ratios):.2f} to {max(ratios):.2f}"
    )


@dataclass(frozen=True, order=True)
class Edit:
    file: Path
    line: int
    text: str
    is_top: bool

    def apply(self) -> None:
        lines = self.file.read_text().split("\n")
        lines[self.line - 1] = self.text
        self.file.write_text("\n".join(lines))


def possible_edits(file: Path) -> set[Edit]:
    edits: set[Edit] = set()
    for number, line in enumerate(file.read_text().split("\n"), 1):
        top = r"\S|    (def |@|\w+(: .*)? = )" if file.suffix == ".py" else r"\S"
        for pattern, replacement in EDITS:
            edited = re.sub(pattern, replacement, line, count=1)
            if edited != line and not line.lstrip().startswith(("#", "//", "*")):
                edits.add(Edit(file, number, edited, re.match(top, line) is not None))
    return edits


def random_edits(files: list[Path], count: int, seed: int) -> list[Edit]:
    """No edit comes twice. A third are at the top level, if there are as many."""
    edits = sorted(edit for file in files for edit in possible_edits(file))
    chance = random.Random(seed)
    chance.shuffle(edits)
    chosen = [edit for edit in edits if edit.is_top][: count // 3]
    chosen += [edit for edit in edits if not edit.is_top][: count - len(chosen)]
    return chance.sample(chosen, len(chosen))


def runs_all_tests() -> bool:
    steps: list[dict[str, Any]] = json.loads(run(["gate", "plan", *GATE[2:]]).output)["steps"]
    return not any(step.get("tests", {}).get("reused") for step in steps)


def faults(options: argparse.Namespace) -> None:
    files = [Path(name) for name in git("ls-files", options.sources).split() if SOURCE.search(name)]
    cache = Path(os.environ["GATE_CACHE_DIR"])
    first = run([*GATE, "--scope", "full"])
    assert first.passed, "the tests must pass"
    limit = int(first.seconds * 3) + 20
    shutil.copytree(cache, f"{cache}.clean", symlinks=True)
    counts = dict.fromkeys(["caught", "caught at the top level", "missed", "harmless", "all tests chosen"], 0)
    for edit in random_edits(files, options.edits, options.seed):
        edit.apply()
        if runs_all_tests():
            result = "all tests chosen"
        elif not run(GATE, limit).passed:
            result = "caught"
            counts["caught at the top level"] += edit.is_top
        else:
            # A flaky test is no fault of the edit's.
            passes = any(run(options.command, limit).passed for _ in range(2))
            result = "harmless" if passes else "missed"
            shutil.rmtree(cache)
            shutil.copytree(f"{cache}.clean", cache, symlinks=True)
        counts[result] += 1
        git("checkout", "-q", "--", str(edit.file))
        print(result, f"{edit.file}:{edit.line}: {edit.text.strip()}", counts, sep="\t", flush=True)


def shards(options: argparse.Namespace) -> None:
    run([*GATE, "--scope", "full"])
    whole = run(options.command)
    each = [run([*GATE, "--scope", "full", f"--shard={number}/4"]) for number in range(1, 5)]
    assert all(shard.passed for shard in each), "the tests must pass"
    slowest = max(shard.seconds for shard in each)
    print(
        f"the slowest of four shards: {slowest / whole.seconds:.0%} of the whole suite ({whole.seconds:.1f} s)"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    measures = {"replay": replay, "recording": recording, "faults": faults, "shards": shards}
    parser.add_argument("what", choices=list(measures))
    for name in ("checkout", "sources", "command"):
        parser.add_argument(name)
    for name, default in (("commits", 30), ("edits", 100), ("seed", 1)):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--testmon", action="store_true")
    options = parser.parse_args()
    os.chdir(options.checkout)
    assert not git("status", "--porcelain", "--untracked-files=no"), "the checkout has uncommitted edits"
    start = git("rev-parse", "--abbrev-ref", "HEAD").strip()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["GATE_CACHE_DIR"] = f"{folder}/cache"
        os.environ["TESTMON_DATAFILE"] = f"{folder}/testmon"
        try:
            measures[options.what](options)
        finally:
            git("checkout", "-q", "--force", start)


if __name__ == "__main__":
    main()

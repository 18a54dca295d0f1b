"""Measures gate beside its peers. With arguments, runs only the workloads that they name."""

import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import reads
from commits import NODE, PYTHON, committers
from measure import Entrant, Result, race, repository, times, write
from peers import Steps, entrants, gate, just, lefthook, make, ninja, prek, task, turbo
from planning import declarations, plan


def no_ops(count: int) -> Steps:
    return {f"s{n}": ("true", []) for n in range(count)}


def tangle(count: int) -> Steps:
    choose = random.Random(1).sample
    return {f"s{n}": ("true", [f"s{k}" for k in choose(range(n), min(n, 2))]) for n in range(count)}


def sources(count: int) -> dict[str, str]:
    return {f"src/d{n // 100}/f{n}.txt": f"file {n}\n" * 20 for n in range(count)}


def one(folder: Path) -> str:
    """One no-op check"""
    return times(race(entrants(folder, no_ops(1), [gate, prek, make, just, lefthook]), 50), "prek")


def many(folder: Path) -> str:
    """200 no-op checks, 2 jobs"""
    return times(race(entrants(folder, no_ops(200), [gate, make, ninja, prek, lefthook, task]), 15), "make")


def dag(folder: Path) -> str:
    """A 1,000-step DAG"""
    return times(race(entrants(folder, tangle(1000), [gate, ninja, make]), 9), "ninja")


def cached(folder: Path) -> str:
    """20,000 files, 10 cached checks, nothing changed"""
    tools = entrants(folder, no_ops(10), [gate, prek, turbo, task], sources(20_000))
    # A file that has only just been written is read again each time, by git too.
    time.sleep(3)
    return times(race([*tools, Entrant("git status", ["git", "status"], folder / "gate")], 9), "git status")


def sandbox(folder: Path) -> str:
    """One no-op check in a warm sandbox, 2,000 files"""
    pipelines = {"in.toml": "steps.a = { run = 'true', sandbox = true }", "out.toml": "steps.a.run = 'true'"}
    repository(folder / "repo", sources(2000) | pipelines)
    time.sleep(3)
    tools = [Entrant(name, ["gate", "run", f"{name}.toml"], folder / "repo") for name in ("in", "out")]
    results = race(tools, 25)
    inside, outside = (1000 * results[name].seconds for name in ("in", "out"))
    return f"{inside - outside:.0f} ms more ({inside:.0f} ms against {outside:.0f})"


def order(folder: Path) -> str:
    """Four 0.5 s steps and then one of 2 s, 2 jobs, second run"""
    steps: Steps = {f"s{n}": (f"sleep {2 if n == 4 else 0.5}", []) for n in range(5)}
    return times(
        {**race(entrants(folder, steps, [gate, make, ninja]), 3), "the ideal": Result(2, 0)}, "the ideal"
    )


def flood(folder: Path) -> str:
    """A step prints 200 MB"""
    tools = entrants(folder, {"a": ("bash flood", [])}, [gate, prek, lefthook])
    for tool in tools:
        (tool.folder / "flood").write_text("head -c 200000000 <(yes a line of output)")
    return ", ".join(f"{name} {result.megabytes:.0f} MB" for name, result in race(tools, 1).items())


def scale(folder: Path) -> str:
    """10,000 steps; 100,000 findings; 200,000 files"""

    def ratio(name: str, size: int, files: Callable[[int], dict[str, str]]) -> str:
        tools = []
        for count in (size, size // 10):
            repository(folder / f"{name}{count}", files(count))
            tools.append(Entrant(str(count), ["gate", "run", "p.toml", "-j2"], folder / f"{name}{count}"))
        time.sleep(3)
        large, small = race(tools, 3).values()
        return f"{name} {large.seconds / small.seconds:.1f} × ({large.seconds * 1000:.0f} ms)"

    def findings(count: int) -> dict[str, str]:
        log = "".join(f"src/f{n // 100}.c:{n % 100 + 1}: warning: number {n}\n" for n in range(count))
        return {"log": log, "p.toml": "steps.a = { run = 'cat log', parse = 'gcc' }"}

    return "; ".join(
        [
            ratio("steps", 10_000, lambda count: gate(tangle(count), False)[0]),
            ratio("findings", 100_000, findings),
            ratio("files", 200_000, lambda count: {**gate(no_ops(10), True)[0], **sources(count)}),
        ]
    )


def secrets(folder: Path) -> str:
    """The secret scan on 20,000 files, beside ripgrep with one of its patterns"""
    code = "".join(f"const value{n} = compute(input, {n}); // the token of step {n}\n" for n in range(80))
    repository(folder, {**dict.fromkeys(sources(20_000), code), "p.toml": "steps.a.uses = 'secrets'"})
    ripgrep = ["rg", "--hidden", "--glob=!.git", "(AKIA|ASIA)[A-Z0-9]{16}"]
    time.sleep(3)
    tools = [
        Entrant("gate", ["gate", "run", "p.toml"], folder),
        Entrant("ripgrep", [*ripgrep, "."], folder, exit_code=1),
    ]
    return times(race(tools, 7), "ripgrep")


def public(folder: Path) -> str:
    """`check` on the Python repository in GATE_BENCH_REPO"""
    if "GATE_BENCH_REPO" not in os.environ:
        return "not measured: GATE_BENCH_REPO is not set"
    subprocess.run(["git", "clone", "--quiet", os.environ["GATE_BENCH_REPO"], folder / "repo"], check=True)
    os.environ["PYTHONPATH"] = str(folder / "repo/src")

    def chill() -> None:
        subprocess.run(["git", "clean", "-qfdx"], cwd=folder / "repo", check=True)
        shutil.rmtree(os.environ["GATE_CACHE_DIR"], ignore_errors=True)

    check = ["gate", "run", "check", "--scope", "full", "--only", "ruff,mypy,pytest"]
    tools = Entrant("its tools in turn", ["bash", "-ec", "ruff check; mypy; pytest"], folder / "repo", chill)
    results = race(
        [tools, Entrant("gate", check, folder / "repo", chill), Entrant("again", check, folder / "repo")], 3
    )
    again = results["again"].seconds / results["its tools in turn"].seconds
    return f"cold {times(results, 'its tools in turn')}; again {again:.1%}"


def records(folder: Path) -> str:
    """One page for 5,000 records of `release`, from 50 repositories"""
    script = {"package.json": '{"scripts": {"lint": "true"}}', "a.js": ""}
    repository(folder / "repo", script)
    run = subprocess.run(
        ["gate", "run", "release", "--format", "json"], cwd=folder / "repo", capture_output=True, check=False
    )
    record = json.loads(run.stdout)
    for number in range(5000):
        record["provenance"]["repository"] = f"example.com/acme/service-{number % 50}"
        record["started_at"] = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(1_700_000_000 + 3600 * number))
        record["metrics"] = {f"metric_{n}": number * n % 97 for n in range(8)}
        write(folder / "all", {f"{number % 50}/{number}.json": json.dumps(record, indent=2)})
    result = race([Entrant("gate", ["gate", "report", "all", "--format", "html"], folder)], 3)["gate"]
    return f"{result.seconds:.1f} s, {result.megabytes:.0f} MB, for records of {len(run.stdout) // 1024} KiB"


def commit_python(folder: Path) -> str:
    """A one-file commit beside unstaged edits: `ruff check` and `ruff format`"""
    return times(race(committers(folder, PYTHON), 15), "prek")


def commit_node(folder: Path) -> str:
    """The same with ESLint and Prettier"""
    return times(race(committers(folder, NODE), 9), "prek")


WORKLOADS: list[Callable[[Path], str]] = [one, many, dag, cached, sandbox, order, flood, scale, secrets, public]
WORKLOADS += [commit_python, commit_node]
WORKLOADS += [records]
WORKLOADS += [plan, declarations]
WORKLOADS += reads.WORKLOADS

if __name__ == "__main__":
    for workload in WORKLOADS:
        if workload.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            with tempfile.TemporaryDirectory() as scratch:
                os.environ.update(GATE_CACHE_DIR=f"{scratch}/cache", PREK_HOME=f"{scratch}/prek")
                print(f"| {workload.__doc__} | {workload(Path(scratch))} |", flush=True)

"""Sets gate beside mutmut or StrykerJS on one module with one test file, each with one worker."""

import argparse
import json
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from measure import processor_seconds, write

PIPELINE = """
extends = ["gate:verify"]
declared.from = []
tools.pytest.env.PYTHONPATH = "src:."
steps.mutate-python.with.exclude = "!/{module}"
steps.mutate-node.with.exclude = "!/{module}"
"""
FLAGS = ["--base=main", "--review=false", "--parallelism=1", "--max_mutants=100000", "--no-cache"]
INSTALLED = ("node_modules", ".venv")
TEST_FILES = ("test_*.py", "*_test.py", "*.test.*", "*.spec.*", "*.test-d.*")


@dataclass
class Outcome:
    tried: int
    survivors: int
    timed_out: int


# Runs a tool, and gives what reads its results, which is not timed.
Runner = Callable[[Path, str, str], Callable[[], Outcome]]


def output(folder: Path, *command: str) -> str:
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False).stdout


def with_gate(folder: Path, module: str, test: str) -> Callable[[], Outcome]:
    write(folder, {".gate/verify.toml": PIPELINE.format(module=module)})
    output(folder, "git", "init", "--initial-branch=main")
    write(folder, {".git/info/exclude": "node_modules\n"})
    output(folder, "git", "add", "--", ".", f":!{test}")
    output(folder, "git", "-c", "user.name=bench", "-c", "user.email=a@example.com", "commit", "-m", "base")
    run = json.loads(output(folder, os.environ["GATE"], "run", "verify", *FLAGS, "--format=json"))
    metrics = run["metrics"]
    if "mutants_tried" not in metrics:
        raise SystemExit(f"gate tried no mutant: {run['verdict']}")
    tried = metrics["mutants_tried"]
    return lambda: Outcome(tried, tried - metrics["mutants_killed"], metrics.get("mutants_timed_out", 0))


def with_mutmut(folder: Path, module: str, test: str) -> Callable[[], Outcome]:
    settings = f"source_paths={Path(module).parts[0]}\nonly_mutate={module}\n"
    write(folder, {"setup.cfg": f"[mutmut]\n{settings}pytest_add_cli_args_test_selection={test}\n"})
    said = output(folder, "mutmut", "run", "--max-children=1")

    def read() -> Outcome:
        listed = output(folder, "mutmut", "results", "--all=true").splitlines()
        fates = [line.rpartition(": ")[2] for line in listed]
        tried = [fate for fate in fates if fate not in ("not checked", "skipped")]
        if not tried:
            raise SystemExit(f"mutmut tried no mutant: {said[-2000:]}")
        return Outcome(len(tried), tried.count("survived") + tried.count("no tests"), tried.count("timeout"))

    return read


def with_stryker(folder: Path, module: str, _test: str) -> Callable[[], Outcome]:
    plugin = Path(os.environ["STRYKER_MODULES"]) / "@stryker-mutator/vitest-runner/dist/src/index.js"
    settings = {"testRunner": "vitest", "plugins": [str(plugin)], "mutate": [module], "concurrency": 1}
    write(folder, {"stryker.conf.json": json.dumps({**settings, "reporters": ["json"]})})
    said = output(folder, "stryker", "run")

    def read() -> Outcome:
        report = folder / "reports/mutation/mutation.json"
        if not report.exists():
            raise SystemExit(f"StrykerJS tried no mutant: {said[-2000:]}")
        fates = [mutant["status"] for mutant in json.loads(report.read_text())["files"][module]["mutants"]]
        return Outcome(
            len(fates), fates.count("Survived") + fates.count("NoCoverage"), fates.count("Timeout")
        )

    return read


def copy(original: Path, folder: Path, test: str) -> None:
    """With one test file, and a `test` script that only runs it."""
    shutil.copytree(original, folder, ignore=shutil.ignore_patterns(".git", ".gate", "dist", *INSTALLED))
    for unwanted in {path for pattern in TEST_FILES for path in folder.rglob(pattern)} - {folder / test}:
        unwanted.unlink()
    if (original / "node_modules").exists():
        shutil.copytree(
            original / "node_modules", folder / "node_modules", symlinks=True, copy_function=os.link
        )
        manifest = json.loads((folder / "package.json").read_text())
        write(folder, {"package.json": json.dumps({**manifest, "scripts": {"test": "vitest run"}})})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for argument in ("folder", "module", "test"):
        parser.add_argument(argument)
    given = parser.parse_args()
    tools: dict[str, Runner] = {"gate": with_gate}
    tools |= {"mutmut": with_mutmut} if given.module.endswith(".py") else {"StrykerJS": with_stryker}
    print("| Tool | Tried | Survivors | Time-outs | Wall time | Processor time | For each mutant |")
    print("|---|---|---|---|---|---|---|")
    for name, run in tools.items():
        # Beside the original, so that its packages can be linked.
        with tempfile.TemporaryDirectory(dir=Path(given.folder).resolve().parent) as scratch:
            folder = Path(scratch) / "copy"
            copy(Path(given.folder), folder, given.test)
            start, used = time.perf_counter(), processor_seconds()
            read = run(folder, given.module, given.test)
            seconds, used = time.perf_counter() - start, processor_seconds() - used
            outcome = read()
        counts = f"{outcome.tried} | {outcome.survivors} | {outcome.timed_out}"
        print(
            f"| {name} | {counts} | {seconds:.0f} s | {used:.1f} s | {used / outcome.tried:.3f} s |",
            flush=True,
        )


if __name__ == "__main__":
    main()

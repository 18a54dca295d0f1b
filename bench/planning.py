"""What it costs to work out a run."""

import os
from pathlib import Path

from measure import Entrant, race, repository, times, write

PROJECT = {
    "pyproject.toml": "[project]\nname = 'a'\n[tool.ruff]\n[tool.mypy]\n",
    "a.py": "A = 1\n",
    "tests/test_a.py": "def test_a():\n    assert True\n",
}


def plan(folder: Path) -> str:
    """`gate plan` in a project of three files, beside the binary in GATE_BENCH_EARLIER"""
    if "GATE_BENCH_EARLIER" not in os.environ:
        return "not measured: GATE_BENCH_EARLIER is not set"
    repository(folder, PROJECT)
    binaries = {"gate": "gate", "earlier": os.environ["GATE_BENCH_EARLIER"]}
    entrants = [Entrant(name, [binary, "plan", "--scope", "full"], folder) for name, binary in binaries.items()]
    return times(race(entrants, 50), "earlier")


def declarations(folder: Path) -> str:
    """Reading the declarations of each checkout in the folder GATE_BENCH_CHECKOUTS"""
    if "GATE_BENCH_CHECKOUTS" not in os.environ:
        return "not measured: GATE_BENCH_CHECKOUTS is not set"
    write(folder, {"with.toml": "extends = 'quick'", "without.toml": "extends = 'quick'\ndeclared.from = []"})
    added = {}
    for checkout in Path(os.environ["GATE_BENCH_CHECKOUTS"]).iterdir():
        command = ["gate", "plan", "--scope", "full"]
        entrants = [Entrant(name, [*command, f"{folder}/{name}.toml"], checkout) for name in ("with", "without")]
        results = race(entrants, 15)
        added[checkout.name] = (results["with"].seconds - results["without"].seconds) * 1000
    worst = sorted(added, key=added.__getitem__, reverse=True)[:3]
    return f"most of {len(added)}: " + ", ".join(f"{name} {added[name]:.1f} ms" for name in worst)

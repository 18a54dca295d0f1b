"""Has pytest run every test that it collects, and measures coverage where gate asks for that.

Coverage is measured here, since `coverage run` misses xdist's workers and collides with a `--cov` in addopts.
"""

from __future__ import annotations

import os
import traceback
import warnings
from typing import Any, Iterator

import pytest

OUT = os.path.dirname(__file__)
# Options that leave tests out by what an earlier run found.
BY_LAST_RUN = ("lf", "stepwise", "stepwise_skip", "stepwise_reset", "testmon")

finished: set[str] = set()


def start_coverage() -> Any:
    try:
        import coverage

        others = ["*/site-packages/*", "*/node_modules/*"]
        measuring = coverage.Coverage(data_file=OUT + "/data", data_suffix=True, source=["."], omit=others)
        measuring.set_option("run:include", [])
        measuring.set_option("report:include", [])
        measuring.set_option("report:include_namespace_packages", True)
        measuring.start()
    except Exception:
        traceback.print_exc()
        return None
    return measuring


def note_exclusions() -> None:
    """Adds to the report the lines that did not run, and that only the project itself leaves out."""
    import coverage

    whole = coverage.Coverage(data_file=measuring.get_data().data_filename())
    usual = [pattern for pattern in coverage.config.DEFAULT_EXCLUDE if "pragma" not in pattern]
    whole.set_option("report:exclude_lines", usual)
    whole.load()
    with open(OUT + "/lcov.info", encoding="utf-8") as report:
        files = [line[3:].rstrip("\n") for line in report if line.startswith("SF:")]
    with open(OUT + "/lcov.info", "a", encoding="utf-8") as report:
        for file in files:
            excluded = set(measuring.analysis2(file)[2])
            if excluded:
                missed = excluded.intersection(whole.analysis2(file)[3])
                records = "".join(f"GATE_EXCLUDED:{line}\n" for line in missed)
                report.write(f"SF:{file}\n{records}end_of_record\n")


measuring: Any = start_coverage() if os.environ.get("GATE_COVERAGE") else None


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Iterator[None]:
    if measuring:
        early_config.known_args_namespace.cov_source = []  # Keeps pytest-cov, and its threshold, off.
    yield


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> None:
    for name in BY_LAST_RUN:
        if getattr(config.option, name, False):
            setattr(config.option, name, False)


def pytest_runtest_logfinish(nodeid: str) -> None:
    finished.add(nodeid)


def pytest_sessionfinish(session: pytest.Session) -> None:
    is_worker = hasattr(session.config, "workerinput")
    collected = len({item.nodeid for item in getattr(session, "items", [])}) or session.testscollected
    if session.exitstatus == 0 and not is_worker and len(finished) < collected:
        print(f"\nthe session ended after {len(finished)} of {collected} tests")
        session.exitstatus = pytest.ExitCode.INTERRUPTED
    if not measuring:
        return
    try:
        with warnings.catch_warnings(record=True):
            warnings.simplefilter("ignore")
            measuring.stop()
            measuring.save()
            if not is_worker:
                measuring.combine()
                measuring.lcov_report(outfile=OUT + "/lcov.info", ignore_errors=True)
                note_exclusions()
    except Exception:
        traceback.print_exc()

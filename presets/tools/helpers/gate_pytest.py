"""Has pytest run every test that it collects, and measures coverage where gate asks for that.

Coverage is measured here, since `coverage run` misses xdist's workers and collides with a `--cov` in addopts.
"""

from __future__ import annotations

import sys
from typing import Iterator

import gate_coverage
import pytest

# Options that leave tests out by what an earlier run found.
BY_LAST_RUN = ("lf", "stepwise", "stepwise_skip", "stepwise_reset", "testmon")

finished: set[str] = set()
measuring = gate_coverage.start()

# A test may call code that parses the command line, so it gets only the arguments that it has without gate.
if __name__ in sys.argv:
    del sys.argv[1 : sys.argv.index(__name__) + 1]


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
    if measuring:
        gate_coverage.finish(measuring, is_worker)

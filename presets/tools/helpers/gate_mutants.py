"""Keeps pytest loaded between mutants.

The tests are collected once. Each request from gate is served by a fork, which swaps the code of the mutated functions.
"""

from __future__ import annotations

import functools
import gc
import json
import os
import random
import socket
import sys
import threading
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any

import gate_probe
import pytest

# These spread the tests over processes, leave some out by an earlier run, or repeat them to time them.
OVERRULED = {
    "numprocesses": 0,
    "dist": "no",
    "lf": False,
    "stepwise": False,
    "testmon": False,
    "benchmark_disable": True,
}
# The exit code of a fork that has answered.
ANSWERED = 77

if TYPE_CHECKING:
    Codes = dict[tuple[str, int], list[CodeType]]


class CannotServe(Exception):
    """Only a fresh process can try this mutant."""


def codes_in(source: bytes, path: str) -> Codes:
    found: Codes = defaultdict(list)
    unseen = [compile(source, path, "exec", dont_inherit=True)]
    for code in unseen:
        found[code.co_name, code.co_firstlineno].append(code)
        unseen.extend(inner for inner in code.co_consts if isinstance(inner, CodeType))
    return found


class Module:
    """A file as it was loaded, with the functions that were made from it."""

    def __init__(self, path: str, functions: list[FunctionType]) -> None:
        self.path = path
        self.functions = functions
        self.source = Path(path).read_bytes()

    @functools.cached_property
    def codes(self) -> Codes:
        return codes_in(self.source, self.path)

    def swaps(self) -> list[tuple[FunctionType, CodeType]]:
        """The functions that differ in the file as it is now, each with its new code."""
        source = Path(self.path).read_bytes()
        same_lines = os.path.commonprefix([self.source.splitlines(), source.splitlines()])
        mutated = codes_in(source, self.path)
        swaps = []
        for function in self.functions:
            code = function.__code__
            if code.co_firstlineno > len(same_lines) + 1:
                continue
            place = (code.co_name, code.co_firstlineno)
            before, after = self.codes[place], mutated[place]
            if code not in before or len(before) != len(after):
                raise CannotServe(f"{code.co_name} was not loaded as it is written")
            swaps.append((function, after[before.index(code)]))
        return swaps


def loaded_modules(files: list[str]) -> dict[str, Module]:
    gc.unfreeze()
    by_name = defaultdict(list)
    for thing in gc.get_objects():
        if type(thing) is FunctionType:
            by_name[thing.__code__.co_filename].append(thing)
    by_path: dict[str, list[FunctionType]] = defaultdict(list)
    for name, functions in by_name.items():
        by_path[os.path.realpath(name)] += functions
    return {path: Module(path, by_path[path]) for path in files}


class Attempt:
    """A plugin for one fork, which answers when its session ends."""

    def __init__(self, channel: socket.socket, expected: int) -> None:
        self.channel = channel
        self.expected = expected
        self.finished = 0
        self.failure: dict[str, str] | None = None

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed and not self.failure:
            self.failure = {"test": report.nodeid, "name": report.nodeid}

    def pytest_runtest_logfinish(self) -> None:
        self.finished += 1

    def answer(self) -> dict[str, Any]:
        if not self.failure and self.finished < self.expected:
            return {"declined": "the session ended early"}
        return {"failure": self.failure}

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self) -> None:
        sys.stdout.flush()
        send(self.channel, self.answer())
        os._exit(ANSWERED)


class Survey(Attempt):
    """Tells which probes each test reaches, and which may bear on any test.

    Those are the ones in a fixture that tests share, and the ones that a test does not reach on a second
    round, as behind a cache.
    """

    def __init__(self, channel: socket.socket, expected: int) -> None:
        super().__init__(channel, expected)
        self.trail = os.open(gate_probe.TRAIL, os.O_RDONLY)
        self.tests: dict[str, dict[str, Any]] = {}
        self.seconds = 0.0
        self.own: set[int] = set()
        self.shared: set[int] = set()
        self.take()

    def take(self) -> set[int]:
        gate_probe.seen.clear()
        noted = b"".join(iter(lambda: os.read(self.trail, 1 << 16), b""))
        return {int(word) for word in noted.split()}

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.seconds += report.duration
        if self.finished < self.expected:
            super().pytest_runtest_logreport(report)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Iterator[None]:
        self.own |= self.take()
        yield
        (self.own if fixturedef.scope == "function" else self.shared).update(self.take())

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Iterator[None]:
        self.seconds, self.own = 0.0, set()
        yield
        self.own |= self.take()
        entry = {"id": item.nodeid, "file": str(item.path), "seconds": self.seconds, "probes": sorted(self.own)}
        first = self.tests.setdefault(item.nodeid, entry)
        self.shared |= self.own.symmetric_difference(first["probes"])

    def answer(self) -> dict[str, Any]:
        return {**super().answer(), "tests": list(self.tests.values()), "shared": sorted(self.shared)}

    def run(self, items: list[pytest.Item]) -> None:
        for _ in range(2):
            for number, item in enumerate(items, 1):
                following = items[number] if number < len(items) else None
                if not self.failure:
                    item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)


def send(channel: socket.socket, message: dict[str, Any]) -> None:
    channel.sendall(json.dumps(message).encode() + b"\n")


def fork(channel: socket.socket) -> bool:
    """True in the fork. In the parent, false once the fork has ended and gate has an answer."""
    seed = random.getstate()
    sys.stdout.flush()
    child = os.fork()
    if child == 0:
        random.setstate(seed)
        return True
    _, status = os.waitpid(child, 0)
    if not os.WIFEXITED(status) or os.WEXITSTATUS(status) != ANSWERED:
        send(channel, {"declined": "its process ended with no answer"})
    return False


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Iterator[None]:
    early_config.known_args_namespace.cov_source = []  # Keeps pytest-cov, and its threshold, off.
    yield


@pytest.hookimpl(hookwrapper=True)
def pytest_cmdline_main(config: pytest.Config) -> Iterator[None]:
    for name, value in OVERRULED.items():
        if hasattr(config.option, name):
            setattr(config.option, name, value)
    yield


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop(session: pytest.Session) -> bool | None:
    """A fork leaves this with `None`, so that pytest's own loop runs the tests that were asked for."""
    address = os.environ.pop("GATE_SOCKET", None)
    if not address:
        return None
    if session.testsfailed or threading.active_count() > 1:
        pytest.exit("the tests cannot be collected, or a thread is running, which no fork would have")
    channel = socket.socket(socket.AF_UNIX)
    channel.settimeout(None)
    channel.connect(address)
    requests = map(json.loads, channel.makefile("rb"))
    modules = loaded_modules(next(requests)["files"])
    items = {item.nodeid: item for item in session.items}
    gc.freeze()
    send(channel, {"reloads": False, "shares_state": False})
    for request in requests:
        if request["survey"]:
            if not fork(channel):
                continue
            survey = Survey(channel, len(session.items))
            session.config.pluginmanager.register(survey)
            survey.run(session.items)
            return True
        try:
            chosen = [items[test] for test in request["tests"]]
            swaps = [swap for path in request["edited"] for swap in modules[path].swaps()]
        except (CannotServe, KeyError, SyntaxError, Warning) as why:
            send(channel, {"declined": repr(why)})
            continue
        if fork(channel):
            for function, code in swaps:
                function.__code__ = code
            session.items = chosen
            session.config.pluginmanager.register(Attempt(channel, len(chosen)))
            return None
    os._exit(0)

"""pytest's part in test selection. It follows gate's request, and reports in the trail beside it."""

from __future__ import annotations

import json
import os
import sys
from collections import Counter, defaultdict
from typing import Any, Iterator

import pytest

FOLDER = os.path.dirname(__file__)
# Names the test file in the environment of the programs that it starts.
TEST_VARIABLE = "GATE_TEST"

with open(FOLDER + "/request.json", encoding="utf-8") as request_file:
    request = json.load(request_file)
trail = os.open(FOLDER + "/trail", os.O_WRONLY | os.O_APPEND | os.O_CREAT)


def report(event: str, **facts: Any) -> None:
    os.write(trail, json.dumps({"event": event, **facts}).encode() + b"\n")


def file_of(node: Any) -> str:
    return os.path.realpath(str(getattr(node, "path", None) or node.fspath))


def needs_all_tests(options: Any) -> bool:
    """Whether coverage is measured for a reader other than gate. Coverage that nothing reads is turned off."""
    if request["coverage"] == "joined":
        return False
    if "coverage" in sys.modules and sys.modules["coverage"].Coverage.current():
        return True
    if not getattr(options, "cov_source", None) or options.no_cov:
        return False
    import coverage

    floor = options.cov_fail_under or coverage.Coverage(config_file=options.cov_config).get_option("report:fail_under")
    if floor or request["coverage"] == "read":
        return True
    options.cov_source = []
    return False


def start_recorder() -> Any:
    """pytest compiles test modules itself, and must not use or write bytecode for the repository's."""
    from _pytest.assertion import rewrite
    from gate_recorder import Recorder

    recorder = Recorder(request["root"], request["bytecode"])
    usual = {name: getattr(rewrite, name) for name in ("_rewrite_test", "_read_pyc", "_write_pyc")}

    def rewrite_test(file: Any, config: Any) -> Any:
        if not recorder.own(file):
            return usual["_rewrite_test"](file, config)

        def rewrite_asserts(tree: Any, source: bytes) -> None:
            rewrite.rewrite_asserts(tree, source, str(file), config)

        rewriter = f"pytest {pytest.__version__} {config.getini('enable_assertion_pass_hook')}"
        return os.stat(file), recorder.load(str(file), rewriter, rewrite_asserts)

    def read_pyc(source: Any, *rest: Any) -> Any:
        return None if recorder.own(source) else usual["_read_pyc"](source, *rest)

    def write_pyc(state: Any, code: Any, *rest: Any) -> Any:
        return not recorder.own(code.co_filename) and usual["_write_pyc"](state, code, *rest)

    vars(rewrite).update(_rewrite_test=rewrite_test, _read_pyc=read_pyc, _write_pyc=write_pyc)
    recorder.install()
    return recorder


def has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


class Selection:
    """Runs the test files that gate asks for, the likeliest failures first."""

    def __init__(self, may_skip: bool) -> None:
        self.skip = set(request["skip"] if may_skip else ())
        self.files: dict[str, str] = {}
        self.seconds: dict[str, float] = defaultdict(float)
        self.passes: Counter[str] = Counter()
        self.has_failed = False

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> pytest.CollectReport | None:
        """A file that is left out is not even imported, unless gate asks for that."""
        file = file_of(collector)
        if not isinstance(collector, pytest.File) or file.endswith("__init__.py"):
            return None
        report("left_out" if file in self.skip else "ran", test=file)
        if file not in self.skip or request["imports_all"]:
            return None
        return pytest.CollectReport(collector.nodeid, "passed", None, [])

    @pytest.hookimpl(hookwrapper=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Iterator[None]:
        real = {path: os.path.realpath(path) for path in {str(item.fspath) for item in items}}
        self.files = {item.nodeid: real[str(item.fspath)] for item in items}
        first = set(request["first"])
        # Before the other plugins, so that an order which one of them needs is kept.
        items.sort(key=lambda item: self.files[item.nodeid] not in first)
        yield
        self.files = {item.nodeid: real.get(str(item.fspath), "") for item in items}
        items[:] = [item for item in items if self.files[item.nodeid] not in self.skip]

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.nodeid in self.files:
            self.note_result(self.files[report.nodeid], report)

    def note_result(self, file: str, result: pytest.TestReport) -> None:
        self.seconds[file] += result.duration
        self.passes[file] += result.when == "call" and result.passed
        if result.failed:
            self.has_failed = True
            report("failed", test=file, name=result.nodeid)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> Iterator[None]:
        yield
        if self.has_failed and request["stops"] and nextitem and nextitem.fspath != item.fspath:
            report("stopped")
            item.session.shouldfail = "gate stops after the first test file that fails"

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        for file, seconds in self.seconds.items():
            report("ran", test=file, seconds=seconds, passes=self.passes[file])
        if session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED and self.skip:
            session.exitstatus = pytest.ExitCode.OK


class Recording:
    """Tells the recorder which test file is at work."""

    def __init__(self) -> None:
        self.recorder = start_recorder()
        self.teardowns: set[int] = set()

    def switch_to(self, test: str | None) -> None:
        if test == self.recorder.test:
            return
        # A program that is still running may serve later tests.
        if has_children():
            self.recorder.share_children()
        self.recorder.switch_to(test)
        os.environ[TEST_VARIABLE] = test or ""

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Iterator[None]:
        path = file_of(collector)
        self.switch_to(path if os.path.isfile(path) and not path.endswith("__init__.py") else None)
        yield
        self.switch_to(None)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> Iterator[None]:
        if not self.recorder.test:
            self.switch_to(file_of(item))
        self.recorder.start_test()
        yield
        if not nextitem or nextitem.fspath != item.fspath:
            self.switch_to(None)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Iterator[None]:
        self.recorder.mark(id(fixturedef))
        yield
        if fixturedef.scope in ("session", "package"):
            self.recorder.share_since(id(fixturedef))
            fixturedef.addfinalizer(lambda: self.begin_teardown(id(fixturedef)))

    def begin_teardown(self, fixture: int) -> None:
        self.teardowns.add(fixture)
        self.recorder.mark(fixture)

    def pytest_fixture_post_finalizer(self, fixturedef: Any) -> None:
        if id(fixturedef) in self.teardowns:
            self.teardowns.remove(id(fixturedef))
            self.recorder.share_since(id(fixturedef))

    @pytest.hookimpl(trylast=True)
    def pytest_unconfigure(self) -> None:
        for test, keys in self.recorder.finish().items():
            used: dict[str, list[str]] = defaultdict(list)
            for path, _, name in (key.partition("\0") for key in keys):
                used[path].append(name)
            report("used", test=test, used=used)
        report("opened", counts=self.recorder.opened)


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Iterator[None]:
    # A session that a test starts is none of gate's.
    if not os.environ.get(TEST_VARIABLE):
        is_whole = needs_all_tests(early_config.known_args_namespace)
        if is_whole:
            report("measures_coverage")
        elif request["records"] and sys.version_info >= (3, 9):
            early_config.pluginmanager.register(Recording())
        early_config.pluginmanager.register(Selection(may_skip=not is_whole))
    yield

"""Measures a Python project's coverage, and writes it as lcov.info beside this file.

As a script, it takes what would follow `python`: `-m MODULE` or a file, and their arguments.
"""

from __future__ import annotations

import os
import runpy
import sys
import traceback
import warnings
from typing import Any

OUT = os.path.dirname(os.path.abspath(__file__))


def start() -> Any:
    """`None` unless gate asks for coverage and it can be measured. The tests run either way."""
    if not os.environ.get("GATE_COVERAGE"):
        return None
    try:
        import coverage

        others = ["*/site-packages/*", "*/node_modules/*", OUT + "/*"]
        measuring = coverage.Coverage(data_file=OUT + "/data", data_suffix=True, source=["."], omit=others)
        measuring.set_option("run:include", [])
        measuring.set_option("report:include", [])
        if coverage.version_info >= (7,):
            measuring.set_option("report:include_namespace_packages", True)
        measuring.start()
    except Exception:
        traceback.print_exc()
        return None
    return measuring


def note_exclusions(measuring: Any) -> None:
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


def finish(measuring: Any, is_worker: bool) -> None:
    """A worker only saves its data, and the main process joins that of all."""
    try:
        with warnings.catch_warnings(record=True):
            warnings.simplefilter("ignore")
            measuring.stop()
            measuring.save()
            if not is_worker:
                measuring.combine()
                measuring.lcov_report(outfile=OUT + "/lcov.info", ignore_errors=True)
                note_exclusions(measuring)
    except Exception:
        traceback.print_exc()


def main() -> None:
    measuring = start()
    is_module = sys.argv[1] == "-m"
    sys.argv = sys.argv[1 + is_module :]
    sys.path[0] = os.getcwd() if is_module else os.path.dirname(os.path.abspath(sys.argv[0]))
    try:
        if is_module:
            runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(sys.argv[0], run_name="__main__")
    finally:
        if measuring:
            finish(measuring, is_worker=False)


if __name__ == "__main__":
    main()

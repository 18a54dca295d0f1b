"""Makes an editable install lead into gate's workspace, and gives pytest gate's plugin for test selection."""

import importlib
import os
import sys

_HOME = os.environ.get("GATE_WORKING_TREE", "")
_CHECKOUT = os.environ.get("GATE_CHECKOUT", "")


def _is_in(path: str, folder: str) -> bool:
    return (path + os.sep).startswith(folder + os.sep)


def _moved(path: str) -> str:
    environments = (sys.prefix, sys.base_prefix)
    is_installed = any(_is_in(path, top) and _is_in(top, _HOME) for top in environments)
    if is_installed or _is_in(path, _CHECKOUT) or not _is_in(path, _HOME):
        return path
    return _CHECKOUT + path[len(_HOME) :]


def _redirect() -> None:
    sys.path[:] = [_moved(path) for path in sys.path]
    # setuptools writes a finder for a layout that a folder on the path would not describe.
    for name, module in list(sys.modules.items()):
        if name.startswith("__editable__"):
            mapping = getattr(module, "MAPPING", {})
            mapping.update({package: _moved(path) for package, path in mapping.items()})
            for folders in getattr(module, "NAMESPACES", {}).values():
                folders[:] = [_moved(path) for path in folders]


def _join_pytest() -> None:
    """An argument reaches only this pytest, where a variable would also reach those that cannot find the plugin."""
    given = getattr(sys, "orig_argv", [])
    arguments = getattr(sys, "argv", [""])
    program = given[-len(arguments)] if given and arguments[0] == "-m" else os.path.basename(arguments[0])
    folder = os.environ.get("GATE_TESTS", "")
    is_requested = os.path.exists(folder + "/request.json") and not os.environ.get("GATE_TEST")
    if program in ("pytest", "py.test") and is_requested and folder in sys.path and "gate_tests" not in arguments:
        arguments[1:1] = ["-p", "gate_tests"]


def _run_the_hidden_one() -> None:
    """This file stands before any other of its name."""
    here = os.path.dirname(__file__)
    sys.path[:] = [path for path in sys.path if path != here]
    own = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    except ModuleNotFoundError:
        sys.modules[__name__] = own


if _HOME and _CHECKOUT:
    _redirect()
_join_pytest()
_run_the_hidden_one()

"""Turns the virtual environment that runs it into a Python installation of its own, like the one on a CI machine.

Jobs install with `pip --user`, `uv pip --system` or Poetry's `virtualenvs.create false`, all of which pass over a
virtual environment. Python takes its prefix from where its program lies, so a copy of that and of the standard
library is enough. If the result does not work, this script fails.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Iterable

FOLDER, BASE = Path(sys.prefix), Path(sys.base_prefix)
LEFT_OUT = ("site-packages", "dist-packages", "EXTERNALLY-MANAGED")
# These are large, or find their libraries from where they really lie.
LINKED = ("test", "idlelib", "ensurepip", "config-*", "lib-dynload")
OWN_HEADERS = ("cpython", "internal")
# It hides the packages in the real home, and makes `--user` install here.
# In a child process, this folder is already the user's.
USER_SITE = (
    "import os, site, sys; "
    "site.USER_BASE != sys.prefix and site.USER_SITE in sys.path and sys.path.remove(site.USER_SITE); "
    "os.environ['PYTHONUSERBASE'] = sys.prefix; site.USER_BASE = site.USER_SITE = None; site.getusersitepackages()\n"
)
CHECK = "import os, pip, site, ssl, sys; assert sys.base_prefix == site.USER_BASE == sys.prefix == sys.argv[1]"


def link_all(paths: Iterable[Path]) -> None:
    for path in paths:
        link = FOLDER / path.relative_to(BASE)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(path)


def copy_program() -> Path:
    real, program = Path(sys.executable).resolve(), FOLDER / "bin/python3"
    links = [path for path in program.parent.iterdir() if path.resolve() == real]
    for link in links:
        link.unlink()
    shutil.copy(real, program)
    for link in links:
        if link != program:
            link.symlink_to(program.name)
    return program


def copy_library(library: Path) -> None:
    """coverage.py would follow links, and then measure the standard library as the project's code."""
    for source in library.iterdir():
        copy = FOLDER / source.relative_to(BASE)
        if source.name in LEFT_OUT:
            continue
        if any(source.match(pattern) for pattern in LINKED):
            link_all([source])
        elif source.is_dir():
            shutil.copytree(source, copy, ignore=shutil.ignore_patterns("*.opt-?.pyc"))
        else:
            shutil.copy2(source, copy)


def main() -> None:
    library = Path(os.__file__).parent
    copy_library(library)
    link_all(BASE.glob("lib/*.so*"))
    # A package may install headers beside Python's own.
    link_all(path for path in BASE.glob(f"include/{library.name}*/*") if path.is_file() or path.name in OWN_HEADERS)
    packages = FOLDER / "lib" / library.name / "site-packages"
    (packages / "gate.pth").write_text(USER_SITE)
    # Debian's Python installs into local/lib/python3.X/dist-packages.
    if sys.platform == "linux" and BASE == Path("/usr"):
        packages.with_name("dist-packages").symlink_to(packages.name)
        (FOLDER / "local").symlink_to(".")
    program = copy_program()
    (FOLDER / "pyvenv.cfg").unlink()
    subprocess.run([program, "-c", CHECK, FOLDER], check=True)


main()

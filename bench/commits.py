"""A warm commit of one file beside unstaged edits, under each hook manager with the same tools."""

import itertools
import json
import os
import subprocess
from pathlib import Path

from measure import Entrant, repository, write
from peers import TOOLS, native

# The files of a project, the ending of its sources, and the lint and format commands.
Stack = tuple[dict[str, str], str, list[str]]

PYTHON: Stack = (
    {
        "pyproject.toml": '[project]\nname = "p"\nversion = "1"\n[tool.ruff.lint]\nselect = ["F"]\n[tool.ruff.format]\n'
    },
    "py",
    ["ruff check", "ruff format --check"],
)
NODE: Stack = (
    {
        "package.json": '{ "name": "p" }\n',
        "eslint.config.mjs": 'export default [{ rules: { "no-debugger": "error" } }];\n',
        ".prettierrc": "{}\n",
    },
    "js",
    ["eslint", "prettier --check"],
)


def hooks(ending: str, commands: list[str]) -> dict[str, tuple[dict[str, str], str]]:
    """Each manager's files, and its hook. Each runs the two commands side by side."""
    usual = {"language": "system", "files": f"\\.{ending}$", "priority": 0}
    of_prek = [{"id": f"h{n}", "name": run, "entry": run, **usual} for n, run in enumerate(commands)]
    of_lefthook = [{"glob": f"*.{ending}", "run": f"{run} {{staged_files}}"} for run in commands]
    lefthook = native(f"python/lib/*/site-packages/lefthook/bin/*{os.uname().machine}*/lefthook")
    return {
        "gate": ({}, "gate hook run pre-commit --only lint"),
        "lint-staged": (
            {".lintstagedrc.json": json.dumps({f"*.{ending}": commands[0], f"**/*.{ending}": commands[1]})},
            "lint-staged",
        ),
        "prek": (
            {".pre-commit-config.yaml": json.dumps({"repos": [{"repo": "local", "hooks": of_prek}]})},
            f"{native('python/bin/prek')} run",
        ),
        "lefthook": (
            {"lefthook.yml": json.dumps({"pre-commit": {"parallel": True, "jobs": of_lefthook}})},
            f"{lefthook} run pre-commit --no-auto-install",
        ),
    }


def entrant(name: str, folder: Path, ending: str) -> Entrant:
    numbers = itertools.count(1)
    line = "A{} = 1\n" if ending == "py" else "export const a{} = 1;\n"

    def edit() -> None:
        """New content each time, so that no cache answers. The staged file and one other have unstaged edits."""
        staged = line.format(next(numbers))
        write(folder, {f"src/f0.{ending}": staged})
        subprocess.run(["git", "add", f"src/f0.{ending}"], cwd=folder, check=True)
        write(folder, {f"src/f0.{ending}": staged + line.format(0), f"src/f1.{ending}": staged})

    commit = [
        "git",
        "-c",
        "user.name=bench",
        "-c",
        "user.email=bench@example.com",
        "-c",
        "gc.auto=0",
        "commit",
        "-qm",
        "one",
    ]
    return Entrant(name, commit, folder, edit)


def committers(folder: Path, stack: Stack) -> list[Entrant]:
    files, ending, commands = stack
    sources = {f"src/f{n}.{ending}": "" for n in range(300)}
    os.environ["PATH"] = f"{TOOLS}/hooks/node24/bin:{TOOLS}/hooks/node_modules/.bin:{os.environ['PATH']}"
    made = []
    for name, (own, hook) in hooks(ending, commands).items():
        repository(folder / name, {**files, **sources, **own})
        write(
            folder / name,
            {".git/hooks/pre-commit": f"#!/bin/sh\nexec {hook}\n", ".git/info/exclude": "node_modules\n"},
        )
        (folder / name / ".git/hooks/pre-commit").chmod(0o755)
        if stack is NODE:
            subprocess.run(["cp", "-a", TOOLS / "hooks/node_modules", folder / name], check=True)
        made.append(entrant(name, folder / name, ending))
    return made

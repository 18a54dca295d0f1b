"""What observing costs, and what knowing a step's reads saves."""

import itertools
import json
import os
import shutil
import subprocess
import time
from pathlib import Path

from measure import Entrant, Result, race, repository, times
from peers import TOOLS, native

FULL = ["gate", "run", "--scope", "full", "-j2"]


def chill() -> None:
    shutil.rmtree(os.environ["GATE_CACHE_DIR"], ignore_errors=True)


def workspace(folder: Path, count: int, joins_scripts: bool = False) -> Path:
    """Packages in chains of five, each with a quick lint and a quick test that reads the package before it."""
    files = {
        "package.json": json.dumps({"name": "top", "packageManager": "npm@10.0.0", "workspaces": ["p/*"]}),
        "package-lock.json": json.dumps({"lockfileVersion": 3, "packages": {}}),
        "turbo.json": json.dumps({"tasks": {"lint": {}, "test": {"dependsOn": ["^test"]}}}),
    }
    for n in range(count):
        before = [n - 1] if n % 5 else []
        scripts = {
            "lint": "grep -q export a.js",
            "test": "cksum a.js" + "".join(f" ../{k}/a.js" for k in before),
        }
        if joins_scripts:
            scripts = {"check": " && ".join(scripts.values())}
        manifest = {"name": f"p{n}", "scripts": scripts, "dependencies": {f"p{k}": "*" for k in before}}
        files |= {f"p/{n}/package.json": json.dumps(manifest), f"p/{n}/a.js": "export {};\n"}
    repository(folder, files)
    return folder


def observed(folder: Path) -> str:
    """The tests of the Python repository in GATE_BENCH_SUITE, observed"""
    if "GATE_BENCH_SUITE" not in os.environ:
        return "not measured: GATE_BENCH_SUITE is not set"
    subprocess.run(["git", "clone", "--quiet", os.environ["GATE_BENCH_SUITE"], folder / "repo"], check=True)
    (folder / "repo/p.toml").write_text(
        "steps.a = { run = 'pytest -q', cache = true, env.PYTHONPATH = 'src' }"
    )
    run = ["gate", "run", "p.toml"]
    tools = [
        Entrant("gate", run, folder / "repo", chill),
        Entrant("unobserved", [*run, "--no-cache"], folder / "repo"),
    ]
    return times(race(tools, 7), "unobserved")


def cold(folder: Path) -> str:
    """200 packages, cold, quick tools"""
    large, small = workspace(folder / "large", 200), workspace(folder / "small", 20)
    # npm's own start would hide all that gate spends.
    (folder / "bin").mkdir()
    (folder / "bin/npm").write_text("#!/bin/sh\nexec cksum package.json a.js\n")
    (folder / "bin/npm").chmod(0o755)
    run = ["env", f"PATH={folder}/bin:{os.environ['PATH']}", *FULL]
    time.sleep(3)
    tools = [
        Entrant("gate", run, large, chill),
        Entrant("--no-cache", [*run, "--no-cache"], large),
        Entrant("20 packages", run, small, chill),
    ]
    cpu = {name: Result(result.cpu_seconds, 0) for name, result in race(tools, 3).items()}
    return f"CPU {times(cpu, '--no-cache')}; {cpu['gate'].seconds / cpu['20 packages'].seconds:.1f} × 20 packages"


def edited(folder: Path) -> str:
    """200 packages after one edit, full scope"""
    turbo = [native("node/node_modules/**/*linux*/bin/turbo"), "run", "--concurrency=2", "lint", "test"]
    # Vite Task runs one script, and caches each side of its `&&` separately.
    vite = [f"{TOOLS}/hooks/node24/bin/node", f"{TOOLS}/vite/node_modules/vite-plus/bin/vp"]
    vite += ["run", "--recursive", "--cache", "--concurrency-limit=2", "check"]
    edits = itertools.count()

    def entrant(name: str, command: list[str]) -> Entrant:
        source = workspace(folder / name, 200, joins_scripts=command is vite) / "p/3/a.js"
        return Entrant(
            name, command, folder / name, lambda: source.write_text(f"export {{}}; // {next(edits)}\n")
        )

    results = race([entrant("gate", FULL), entrant("turbo", turbo), entrant("Vite Task", vite)], 5)
    steps = json.loads((folder / "gate/.gate/out/latest/run.json").read_text())["steps"]
    ran = [
        step["id"]
        for step in steps
        if step["status"] == "passed" and "[" in step["id"] and not step["cached"]
    ]
    return f"{times(results, 'turbo')}; gate ran {', '.join(ran)}"


def built(folder: Path) -> str:
    """`quick` again, unchanged, on a Node package with a build"""
    scripts = {"lint": "node --check a.js", "test": "node --test", "build": "mkdir -p dist && cp a.js dist"}
    files = {
        "package.json": json.dumps({"name": "p", "scripts": scripts}),
        "a.js": "module.exports = 1;\n",
        "a.test.js": "require('node:test')('one', () => require('./a'));\n",
    }
    repository(folder / "repo", files)
    (folder / "repo/.git/info/exclude").write_text("dist\n")
    time.sleep(3)
    subprocess.run(FULL, cwd=folder / "repo", check=True, stdout=subprocess.DEVNULL)
    tools = ["bash", "-ec", "npm run lint; npm test; npm run build"]
    return times(
        race([Entrant("gate", FULL, folder / "repo"), Entrant("its tools", tools, folder / "repo")], 9),
        "its tools",
    )


def own_files(folder: Path) -> str:
    """20,000 files, 10 cached steps that each read their own tenth"""
    step = "s{0} = {{ files = 'src/{0}/**', run = 'cksum {{{{ files }}}}', cache = true }}\n"
    files = {f"src/{n % 10}/d{n // 1000}/f{n}.txt": f"file {n}\n" * 20 for n in range(20_000)}
    repository(folder / "repo", {**files, "p.toml": "[steps]\n" + "".join(map(step.format, range(10)))})
    time.sleep(3)
    tools = [
        Entrant("gate", ["gate", "run", "p.toml", "-j2"], folder / "repo"),
        Entrant("git status", ["git", "status", "--porcelain"], folder / "repo"),
    ]
    return times(race(tools, 9), "git status")


def importing(folder: Path) -> str:
    """`gate plan` with one file changed, 20,000 importing files against 2,000"""

    def entrant(name: str, count: int) -> Entrant:
        files = {f"src/m{n}/index.js": f"import '../m{n // 2}/index.js';\n" for n in range(count)}
        files |= {"package.json": '{"scripts": {"test": "jest"}}', "a.test.js": "import './src/m7';\n"}
        repository(folder / str(count), files)
        (folder / str(count) / "src/m3/index.js").write_text("export {};\n")
        return Entrant(name, ["gate", "plan", "--base", "HEAD"], folder / str(count))

    tools = [entrant("gate", 20_000), entrant("a tenth", 2_000)]
    time.sleep(3)
    return times(race(tools, 5), "a tenth")


WORKLOADS = [observed, cold, edited, built, own_files, importing]

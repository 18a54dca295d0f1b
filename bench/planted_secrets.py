"""Plants random secrets, one to a file, and counts those that gate and detect-secrets miss."""

import json
import random
import string
import subprocess
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path

EACH = 20
WORD = string.ascii_letters + string.digits
chance = random.Random(1)


def drawn(length: int, alphabet: str = WORD) -> str:
    return "".join(chance.choices(alphabet, k=length))


def token() -> str:
    return chance.choice(
        [
            "AKIA" + drawn(16, string.ascii_uppercase + "234567"),
            "ghp_" + drawn(36),
            "glpat-" + drawn(20),
            "sk_live_" + drawn(24),
            f"xoxb-{drawn(11, string.digits)}-{drawn(12, string.digits)}-{drawn(24)}",
        ]
    )


# For each kind, its file's ending and a line that holds a new secret.
KINDS: dict[str, tuple[str, Callable[[], str]]] = {
    "A provider's token": ("py", lambda: f'connect("{token()}")'),
    "A key of 32 characters under a telling name": ("js", lambda: f'const apiKey = "{drawn(32)}";'),
    "A password of 16 with a `$`": ("json", lambda: f'{{"Password": "{drawn(9)}${drawn(6)}"}}'),
    "A password of 12 in a URL": ("yaml", lambda: f"db: postgres://app:{drawn(12)}@db/app"),
    "A password of 12 between `;`": ("json", lambda: f'{{"Db": "Server=db;Password={drawn(12)};Tls=1"}}'),
    "A password of 12 between `&`": ("ini", lambda: f"url=jdbc:mysql://db/a?user=a&password={drawn(12)}&a=1"),
    "A password of 10 under a telling name": ("py", lambda: f'password = "{drawn(10)}"'),
    "A key of 40 under no telling name": ("py", lambda: f'value = "{drawn(40)}"'),
}


def output_of(command: list[str], folder: Path) -> str:
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False).stdout


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        planted: dict[str, str] = {}
        for kind, (ending, line) in KINDS.items():
            for _ in range(EACH):
                name = f"file{len(planted)}.{ending}"
                (folder / name).write_text(line() + "\n")
                planted[name] = kind
        # Without --no-verify it would offer what it finds to the providers.
        by_peer = json.loads(output_of(["detect-secrets", "scan", "--all-files", "--no-verify"], folder))
        (folder / "scan.toml").write_text('[steps.scan]\nuses = "secrets"\n')
        by_gate = json.loads(output_of(["gate", "run", "scan.toml", "--format", "json"], folder))
    found = [{finding["file"] for finding in by_gate["findings"]}, set(by_peer["results"])]
    missed = [Counter(kind for name, kind in planted.items() if name not in files) for files in found]
    print(f"| Planted, {EACH} of each | Missed by gate | By detect-secrets |\n|---|---|---|")
    for kind in KINDS:
        print(f"| {kind} | {missed[0][kind]} | {missed[1][kind]} |")


if __name__ == "__main__":
    main()

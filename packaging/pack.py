"""Packs binaries of gate that are already built. Each becomes a wheel, an npm package and an archive."""

import argparse
import base64
import gzip
import hashlib
import io
import json
import stat
import tarfile
import tomllib
import zipfile
from pathlib import Path

from binary import Platform, platform_of

ROOT = Path(__file__).resolve().parent.parent
CRATE = tomllib.loads((ROOT / "Cargo.toml").read_text())["package"]
NAME: str = CRATE["name"]
VERSION: str = CRATE["version"]
LICENSE = (ROOT / "LICENSE").read_bytes()
# 1985, so that the same binary always gives the same files.
DATE = 499_162_500

Files = dict[str, bytes]


def mode(name: str) -> int:
    return 0o755 if name.endswith(("gate", "gate.cjs")) else 0o644


def tarball(files: Files) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode, entry.mtime = len(content), mode(name), DATE
            archive.addfile(entry, io.BytesIO(content))
    return gzip.compress(packed.getvalue(), compresslevel=6, mtime=0)


def archive(binary: bytes, platform: Platform) -> Files:
    name, content = (
        f"gate-{platform.system}-{platform.machine}.tar.gz",
        tarball({"LICENSE": LICENSE, "gate": binary}),
    )
    return {name: content, f"{name}.sha256": f"{hashlib.sha256(content).hexdigest()}  {name}\n".encode()}


def record_line(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(content)}\n"


def wheel(binary: bytes, platform: Platform) -> Files:
    stem = f"{NAME.replace('-', '_')}-{VERSION}"
    about = f"Name: {NAME}\nVersion: {VERSION}\nSummary: {CRATE['description']}\nLicense-Expression: {CRATE['license']}\n"
    tags = "".join(f"Tag: py3-none-{tag}\n" for tag in platform.wheel_tags)
    files = {
        f"{stem}.data/scripts/gate": binary,
        f"{stem}.dist-info/licenses/LICENSE": LICENSE,
        f"{stem}.dist-info/METADATA": f"Metadata-Version: 2.4\n{about}License-File: LICENSE\n".encode(),
        f"{stem}.dist-info/WHEEL": f"Wheel-Version: 1.0\nGenerator: gate\nRoot-Is-Purelib: false\n{tags}".encode(),
    }
    record = f"{stem}.dist-info/RECORD"
    files[record] = (
        "".join(record_line(name, content) for name, content in files.items()) + f"{record},,\n"
    ).encode()

    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as zipped:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (stat.S_IFREG | mode(name)) << 16
            zipped.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return {f"{stem}-py3-none-{'.'.join(platform.wheel_tags)}.whl": packed.getvalue()}


def npm_name(platform: Platform) -> str:
    return f"{NAME}-{platform.system.lower()}-{platform.npm_cpu}"


def npm_package(name: str, program: str, content: bytes, keys: dict[str, object]) -> Files:
    about = {
        "name": name,
        "version": VERSION,
        "description": CRATE["description"],
        "license": CRATE["license"],
    }
    manifest = json.dumps({**about, "bin": {"gate": program}, **keys}, indent=2).encode()
    files = {"package/package.json": manifest, "package/LICENSE": LICENSE, f"package/{program}": content}
    return {f"{name}-{VERSION}.tgz": tarball(files)}


def npm_for(binary: bytes, platform: Platform) -> Files:
    keys: dict[str, object] = {
        "os": [platform.system.lower()],
        "cpu": [platform.npm_cpu],
        "preferUnplugged": True,
    }
    if platform.needs_glibc:
        keys["libc"] = ["glibc"]
    return npm_package(npm_name(platform), "gate", binary, keys)


def npm_for_all(platforms: list[Platform], url: str) -> Files:
    """It names the others by address, since a bare name would be looked up in a registry."""
    others = {name: f"{url.rstrip('/')}/{name}-{VERSION}.tgz" for name in map(npm_name, platforms)}
    return npm_package(
        NAME, "gate.cjs", (ROOT / "packaging/gate.cjs").read_bytes(), {"optionalDependencies": others}
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/package", description=__doc__)
    parser.add_argument("binaries", metavar="BINARY", type=Path, nargs="+")
    parser.add_argument(
        "--out", type=Path, default=ROOT / "target/packages", help="the folder for the packages"
    )
    parser.add_argument("--url", help="where they will be served; adds one npm package for all the platforms")
    given = parser.parse_args()

    packages: Files = {}
    platforms = []
    for path in given.binaries:
        try:
            binary = path.read_bytes()
            platform = platform_of(binary)
        except (OSError, ValueError) as error:
            parser.error(f"cannot pack {path}: {error}")
        platforms.append(platform)
        packages |= archive(binary, platform) | wheel(binary, platform) | npm_for(binary, platform)
    if given.url:
        packages |= npm_for_all(platforms, given.url)

    given.out.mkdir(parents=True, exist_ok=True)
    for name, content in packages.items():
        partial = given.out / f".{name}"
        partial.write_bytes(content)
        print(partial.replace(given.out / name))


if __name__ == "__main__":
    main()

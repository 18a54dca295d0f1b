"""Writes the licences of some installed packages, and of all that they need, as JSON."""

import json
import re
import sys
from importlib import metadata
from pathlib import Path

# The classifiers that name exactly one licence, and the BSD family, which is taken for its strictest common member.
CLASSIFIERS = {
    "MIT License": "MIT",
    "Apache Software License": "Apache-2.0",
    "BSD License": "BSD-3-Clause",
    "ISC License (ISCL)": "ISC",
    "Mozilla Public License 2.0 (MPL 2.0)": "MPL-2.0",
    "Python Software Foundation License": "PSF-2.0",
    "The Unlicense (Unlicense)": "Unlicense",
}


def license_of(package: metadata.Distribution) -> str:
    def values(field: str) -> list[str]:
        return package.metadata.get_all(field) or []

    classified = [line.rsplit(" :: ", 1)[-1] for line in values("Classifier") if line.startswith("License ::")]
    names = " OR ".join(CLASSIFIERS.get(name, name) for name in classified if name != "OSI Approved")
    stated = "".join(values("License")).strip().split("\n")[0]
    # Several classifiers do not say whether one of the licences applies, or all.
    combined = stated if re.fullmatch(r"[\w.+()-]+( (AND|OR|WITH) [\w.+()-]+)+", stated) else ""
    return "".join(values("License-Expression")) or combined or names or stated


def main(listing: str, names: list[str]) -> None:
    found: dict[str, dict[str, str]] = {}
    wanted = [name for name in names if not name.startswith(".")]
    while wanted:
        try:
            package = metadata.distribution(wanted.pop())
        except metadata.PackageNotFoundError:
            # It belongs to another platform, or to a group that is not installed.
            continue
        name = package.metadata["Name"]
        if name not in found:
            found[name] = {"name": name, "version": package.version, "license": license_of(package)}
            wanted += [re.split(r"[^\w.-]", line)[0] for line in package.requires or []]
    if names and not found:
        sys.exit("none of the project's packages is installed")
    Path(listing).write_text(json.dumps(list(found.values())))


main(sys.argv[1], sys.argv[2:])

"""Tells from a binary's header which machines can run it."""

import re
import struct
from dataclasses import dataclass

ELF_PROCESSORS = {62: "x86_64", 183: "aarch64"}
MACH_PROCESSORS = {0x01000007: "x86_64", 0x0100000C: "arm64"}
PT_INTERP = 3
OLDEST_GLIBC = 17
OLDEST_MACOS = "11_0"


@dataclass(frozen=True)
class Platform:
    # As `uname -s` and `uname -m` print them.
    system: str
    machine: str
    wheel_tags: tuple[str, ...]
    needs_glibc: bool = False

    @property
    def npm_cpu(self) -> str:
        return "x64" if self.machine == "x86_64" else "arm64"


def is_static(elf: bytes) -> bool:
    (table,) = struct.unpack_from("<Q", elf, 32)
    size, count = struct.unpack_from("<HH", elf, 54)
    return all(struct.unpack_from("<I", elf, table + n * size)[0] != PT_INTERP for n in range(count))


def linux(elf: bytes, machine: str) -> Platform:
    if is_static(elf):
        return Platform(
            "Linux", machine, (f"manylinux_2_{OLDEST_GLIBC}_{machine}", f"musllinux_1_1_{machine}")
        )
    needed = [int(minor) for minor in re.findall(rb"\0GLIBC_2\.(\d+)", elf)]
    if not needed:
        raise ValueError("it is linked to a C library other than glibc")
    return Platform(
        "Linux", machine, (f"manylinux_2_{max(OLDEST_GLIBC, *needed)}_{machine}",), needs_glibc=True
    )


def platform_of(binary: bytes) -> Platform:
    if binary.startswith(b"\x7fELF\x02\x01") and (
        machine := ELF_PROCESSORS.get(int.from_bytes(binary[18:20], "little"))
    ):
        return linux(binary, machine)
    if binary.startswith(b"\xcf\xfa\xed\xfe") and (
        machine := MACH_PROCESSORS.get(int.from_bytes(binary[4:8], "little"))
    ):
        return Platform("Darwin", machine, (f"macosx_{OLDEST_MACOS}_{machine}",))
    raise ValueError("it is no 64-bit program for Linux or macOS on x86 or Arm")

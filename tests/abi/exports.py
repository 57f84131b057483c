"""Checks the libraries' exports, sonames and dependencies.

Usage: exports.py INCLUDE_FOLDER CLANG READELF LIBRARY...
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

from surface import ALL_HEADERS, UCC_HEADERS, Surface, Tools, run

OURS = re.compile(r"libuc[mpst]\.so\.0")
# A preloaded library's dependencies displace the host program's own copies.
SYSTEM = re.compile(r"libc\.so\.6|libm\.so\.6|ld-linux.*|lib(a|t|ub)san\.so.*")
ALSO_ALLOWED = {
    "ucm": {"mca_btl_vader_emu_acswap"},  # It stands in front of Open MPI 4's.
    "ucs": {"weft_log_offer", "weft_log_set_writer"},  # They are for libucp.
}


def client_imports() -> dict[str, int | None]:
    """Each name that clients import, with its size if it is a data object."""
    lines = Path(__file__).with_name("client_imports.txt").read_text().splitlines()
    rows = (line.split() for line in lines if not line.startswith("#"))
    return {row[0]: int(row[1]) if row[1:] else None for row in rows}


def owner(symbol: str) -> str:
    return "ucs" if symbol == "void_class" else symbol[:3]


def exported(readelf: str, library: Path) -> dict[str, int | None]:
    """Each defined dynamic symbol, with its size if it is a data object."""
    table = run([readelf, "--wide", "--dyn-syms", library])
    rows = re.findall(
        r"\d+: \w+ +(\w+) (\w+) +(\w+) .* (\w+) (\S+)$", table, re.MULTILINE
    )
    return {
        name: int(size, 0) if kind == "OBJECT" else None
        for size, kind, binding, section, name in rows
        if section != "UND" and binding != "LOCAL"
    }


def check_symbols(
    part: str, symbols: dict[str, int | None], declared: set[str]
) -> Iterator[str]:
    imports = client_imports()
    wanted = {name for name in declared | imports.keys() if owner(name) == part}
    for name in sorted(wanted - symbols.keys()):
        yield f"does not export {name}"
    for name in sorted(symbols.keys() - wanted - ALSO_ALLOWED.get(part, set())):
        # Weft's additions to the API have a prefix of their own, and C linkage.
        if not (part in ("ucp", "ucc") and name.startswith("weft_")):
            yield f"exports {name}, which is not in the C API"
    for name in sorted(symbols.keys() & imports.keys()):
        if symbols[name] != imports[name]:
            yield f"{name} has data size {symbols[name]}, not {imports[name]}"


def check_linkage(readelf: str, library: Path, soname: str) -> Iterator[str]:
    dynamic = run([readelf, "--wide", "--dynamic", library])
    if re.findall(r"\(SONAME\).*\[(.*)\]", dynamic) != [soname]:
        yield f"does not have the soname {soname}"
    for needed in re.findall(r"\(NEEDED\).*\[(.*)\]", dynamic):
        if not OURS.fullmatch(needed) and not SYSTEM.fullmatch(needed):
            yield f"needs {needed}"


def main() -> int:
    include, clang, readelf, *libraries = sys.argv[1:]
    declared = Surface(
        Tools(clang, []), Path(include), ALL_HEADERS + UCC_HEADERS
    ).symbols
    failed = not libraries
    for library in map(Path, libraries):
        part = library.name.removeprefix("lib")[:3]
        symbols = exported(readelf, library)
        print(f"{library.name}: {len(symbols)} symbols")
        for problem in (
            *check_symbols(part, symbols, declared),
            *check_linkage(readelf, library, f"lib{part}.so.{int(part == 'ucc')}"),
        ):
            print(f"{library.name} {problem}")
            failed = True
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())

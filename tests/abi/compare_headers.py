"""Compares Weft's headers with UCX's, fact by fact.

Everything that UCX's <ucp/api/ucp.h> brings in must be in ours and agree, unless it is
listed in LEFT_OUT. Our few ucm and uct declarations must agree too.
"""

import argparse
import os
import re
import sys
from pathlib import Path

from surface import ALL_HEADERS, UCP_HEADERS, Key, Surface, Tools

SKIPPED = 77
SYSTEM_HEADERS = Path("/usr/include")
PREFIX_VARIABLE = "WEFT_TEST_UCX_PREFIX"

# Patterns for what ucp.h brings in although no UCP call uses it.
LEFT_OUT = {
    "UCX's logging": r"ucs_log_.*",
    "UCX's own threads and signals": r"ucs_async_mode_.*|ucs_handle_error_.*",
    "values of UCX's settings": r"ucs_(ternary|on_off)_.*|ucs_(no|yes|try|auto)"
    r"|ucs_config_(on|off|auto|on_off_last)",
    "UCX's settings parser": r"ucs_config_(allow_list|names_array|(string_)?array)_.*",
}
# UCX's general-purpose macros. We define those that the API needs, and they must agree.
TOOLBOX_HEADER = "ucs/sys/compiler_def.h"

# Values that rise from one UCX release to the next.
RISING = r"\w+_LAST|UCS_MEMORY_TYPE(_UNKNOWN|S_CPU_ACCESSIBLE)|UCP_API_(MINOR|VERSION)"


def version(surface: Surface) -> tuple[int, ...]:
    keys = [Key("UCP_API_MAJOR", "value"), Key("UCP_API_MINOR", "value")]
    values = surface.evaluate(keys)
    return tuple(int(values[key]) for key in keys)


class Reference:
    """One release of UCX's headers."""

    def __init__(self, tools: Tools, folder: Path) -> None:
        if not (folder / UCP_HEADERS[0]).exists():
            raise SystemExit(
                f"UCX's headers are not in {folder}; Debian has them in libucx-dev"
            )
        self.surface = Surface(tools, folder, ALL_HEADERS)
        self.version = version(self.surface)
        self.results = self.surface.inline_results()
        self.required = {
            key
            for key in Surface(tools, folder, UCP_HEADERS).declared()
            if not self._left_out(key.name)
        }

    def _left_out(self, name: str) -> bool:
        bare = name.split()[-1]
        return self.surface.macro_headers.get(name) == TOOLBOX_HEADER or any(
            re.fullmatch(pattern, bare, re.IGNORECASE) for pattern in LEFT_OUT.values()
        )

    def compare(self, ours: Surface) -> tuple[int, list[str]]:
        """How many facts were compared, and a line for each thing that is wrong."""
        older = self.version < version(ours)
        shared = ours.declared() & self.surface.declared()
        extra = ours.declared() - shared
        mine = ours.evaluate(shared) | ours.inline_results()
        theirs = self.surface.evaluate(shared) | self.results

        problems = {f"{key.name}: missing" for key in self.required - shared}
        if not older:
            problems |= {
                f"{key.name}: not in UCX"
                for key in extra
                if not key.name.startswith("WEFT_")
            }
        sampled = {key.name for key in mine if key.aspect.startswith("for ")}
        problems |= {
            f"{name}: has no sample in inline_results.c"
            for name in ours.inline_code - sampled
        }

        grown = {key.name.split(".")[0] for key in extra if key.aspect == "offset"}
        for key, expected in theirs.items():
            actual = mine.get(key)
            if actual == expected:
                continue
            if (
                older
                and actual
                and may_rise(key, grown)
                and int(actual) > int(expected)
            ):
                continue
            problems.add(f"{key.name}: {key.aspect} is {actual}, UCX has {expected}")
        return len(theirs), sorted(problems)


def may_rise(key: Key, grown_structs: set[str]) -> bool:
    """Whether a newer release may have a larger number for this fact."""
    if key.aspect == "size":
        return key.name in grown_structs
    return key.aspect == "value" and re.fullmatch(RISING, key.name) is not None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference", choices=["system", "prefix"])
    parser.add_argument("include", type=Path, help="Weft's include folder")
    parser.add_argument("clang")
    parser.add_argument("cc", nargs=argparse.REMAINDER, help="the C compiler's command")
    args = parser.parse_args()

    folder = SYSTEM_HEADERS
    if args.reference == "prefix":
        prefix = os.environ.get(PREFIX_VARIABLE)
        if not prefix:
            print(f"skipped: set {PREFIX_VARIABLE} to the prefix of a UCX 1.22")
            return SKIPPED
        folder = Path(prefix, "include")

    tools = Tools(args.clang, args.cc)
    ours = Surface(tools, args.include, ALL_HEADERS)
    reference = Reference(tools, folder)
    release = ".".join(map(str, reference.version))
    if args.reference == "prefix" and reference.version != version(ours):
        print(f"{PREFIX_VARIABLE} names UCX {release}, not our headers' version")
        return 1

    count, problems = reference.compare(ours)
    print(*problems, sep="\n")
    print(f"{count} facts compared with UCX {release}: {len(problems)} problems")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())

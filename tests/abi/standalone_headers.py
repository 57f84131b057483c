"""Compiles each public header on its own, with warnings as errors.

Usage: standalone_headers.py INCLUDE_FOLDER LANGUAGE STANDARD COMPILER...
"""

import sys
from pathlib import Path

from surface import API_HEADER, run

WARNINGS = ["-Wall", "-Wextra", "-pedantic", "-Wshadow", "-Wconversion", "-Werror"]


def main() -> int:
    include, language, standard, *compiler = sys.argv[1:]
    folder = Path(include).resolve()
    command = [*compiler, f"-std={standard}", *WARNINGS, f"-I{folder}", f"-x{language}"]
    headers = sorted(folder.rglob("*.h"))
    for header in headers:
        # Twice, to try the guard. The typedef is there because C forbids an empty file.
        source = f"#include <{header.relative_to(folder)}>\n" * 2 + "typedef int x;\n"
        used = run([*command, "-fsyntax-only", "-MD", "-MF", "-", "-"], source).split()
        for path in filter(API_HEADER.search, used):
            if not Path(path).is_relative_to(folder):
                raise SystemExit(f"{header} needs {path}, which is not ours")
    print(f"{len(headers)} headers compile as {standard}")
    return 0 if headers else 1


if __name__ == "__main__":
    sys.exit(main())

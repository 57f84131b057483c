"""Checks that every fact in Weft's UCC headers is also one of UCC's own.

Usage: compare_ucc.py OUR_INCLUDE_FOLDER UCC_INCLUDE_FOLDER
"""

import sys
from pathlib import Path

from surface import UCC_HEADERS, Surface, Tools


def main() -> int:
    ours, theirs = (
        Surface(Tools("clang", ["cc"]), Path(folder), UCC_HEADERS)
        for folder in sys.argv[1:3]
    )
    # A string's value would be its address.
    keys = {
        key
        for key in ours.declared()
        if "ucc_" in key.name.lower() and key.name != "UCC_VERSION_STRING"
    }
    mine = ours.evaluate(keys)
    reference = theirs.evaluate(keys)
    wrong = sorted(key for key in keys if mine[key] != reference.get(key))
    for key in wrong:
        print(f"{key.name}: {key.aspect} is {mine[key]}, UCC has {reference.get(key)}")
    print(f"{len(keys)} facts compared, {len(wrong)} differ")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())

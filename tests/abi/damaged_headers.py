"""Shows that the comparison with UCX notices each kind of mistake in our headers."""

import shutil
import sys
import tempfile
from pathlib import Path

from compare_headers import SYSTEM_HEADERS, Reference
from surface import ALL_HEADERS, Surface, Tools

# The text to replace, its replacement, and how the report must begin.
DAMAGE = [
    ("UCS_ERR_BUSY = -15", "UCS_ERR_BUSY = -26", "UCS_ERR_BUSY: value"),
    ("enum UCS_S_PACKED {", "enum {", "ucs_status_t: size"),
    ("NAME_MAX 32", "NAME_MAX 64", "UCP_ENTITY_NAME_MAX: value"),
    ("UCP_FEATURE_STREAM =", "UCP_FEATURE_STREAMS =", "UCP_FEATURE_STREAM: missing"),
    (
        "ucp_tag_t sender_tag;",
        "int added; ucp_tag_t sender_tag;",
        "struct ucp_tag_recv_info.length: offset",
    ),
    ("reserved[16]", "reserved[32]", "struct ucp_stream_poll_ep: size"),
    (
        "ucp_tag_recv_nbx_callback_t recv;",
        "ucp_tag_recv_callback_t recv;",
        "ucp_request_param_t.cb.recv: type",
    ),
    (
        "unsigned ucp_worker_progress",
        "long ucp_worker_progress",
        "ucp_worker_progress:",
    ),
    ("void ucp_cleanup(", "void ucp_clean_up(", "ucp_cleanup: missing"),
    ("(pointer), UCS_ERR_LAST, -1)", "(pointer), -99, -1)", "UCS_PTR_IS_ERR: for"),
]


def main() -> int:
    include, clang, *cc = sys.argv[1:]
    tools = Tools(clang, cc)
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(shutil.copytree(include, Path(scratch, "include")))
        for header in copy.rglob("*.h"):
            text = header.read_text()
            for old, new, _ in DAMAGE:
                text = text.replace(old, new)
            header.write_text(text)
        damaged = Surface(tools, copy, ALL_HEADERS)
        _, problems = Reference(tools, SYSTEM_HEADERS).compare(damaged)

    unnoticed = 0
    for old, new, report in DAMAGE:
        found = next((line for line in problems if line.startswith(report)), None)
        print(found or f"NOT NOTICED (or no longer in the headers): {old} -> {new}")
        unnoticed += found is None
    return 1 if unnoticed else 0


if __name__ == "__main__":
    sys.exit(main())

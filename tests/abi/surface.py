"""Reduces a set of C headers to the facts that a compiled client depends on.

Names and types come from clang's syntax tree and preprocessor. Numbers come from a
generated program, built with the project's C compiler.
"""

import json
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

Node = dict[str, Any]

API_NAME = re.compile(r"(struct |union |enum )?uc[cmpst]_", re.IGNORECASE)
API_HEADER = re.compile(
    r"/(uc[cmpst]/(?:api|config|datastruct|debug|memory|sys|type)/.*)"
)
UCP_HEADERS = ("ucp/api/ucp.h",)
ALL_HEADERS = (*UCP_HEADERS, "ucm/api/ucm.h", "ucs/debug/log_def.h", "uct/api/uct.h")
UCC_HEADERS = ("ucc/api/ucc.h",)


class Key(NamedTuple):
    """What a fact is about, such as ("struct ucp_params.name", "offset")."""

    name: str
    aspect: str


@dataclass(frozen=True)
class Tools:
    clang: str
    cc: Sequence[str]


def run(command: Sequence[str | Path], source: str = "") -> str:
    """Returns a command's output, or ends the test with its complaint."""
    if shutil.which(command[0]) is None:
        raise SystemExit(f"this test needs {command[0]}, which is not installed")
    done = subprocess.run(
        command, input=source, capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    return done.stdout


def spelling(node: Node) -> str:
    """A declaration's type, less what makes no difference to a caller."""
    text = re.sub(r"\S*\((unnamed|anonymous)[^)]*\)", "{}", node["type"]["qualType"])
    return re.sub(r"const (\w+_h)(?=[,)])", r"\1", text).replace(" ()", " (void)")


class Surface:
    """What some headers in one include folder declare."""

    def __init__(self, tools: Tools, folder: Path, headers: Iterable[str]) -> None:
        self.tools = tools
        self.folder = folder.resolve()
        self.source = "".join(f"#include <{header}>\n" for header in headers)
        self.facts: dict[Key, str] = {}  # Those that need no compiling.
        self.expressions: dict[Key, str] = {}  # The others, as C expressions.
        self.macro_headers: dict[str, str] = {}
        self.inline_code: set[str] = set()  # Function-like macros, inline functions.
        self.symbols: set[str] = set()  # What a library has to export.
        self._read_macros()
        self._read_declarations()

    def declared(self) -> set[Key]:
        return self.facts.keys() | self.expressions.keys()

    def evaluate(self, keys: Iterable[Key]) -> dict[Key, str]:
        """The facts with these keys."""
        wanted = set(keys)
        computed = sorted(wanted & self.expressions.keys())
        prints = "".join(
            f'printf("%lld\\n", (long long)({self.expressions[key]}));\n'
            for key in computed
        )
        numbers = self._execute(
            f"{self.source}#include <stddef.h>\n#include <stdio.h>\n"
            f"int main(void) {{\n{prints}}}\n"
        )
        known = {key: self.facts[key] for key in wanted & self.facts.keys()}
        return known | dict(zip(computed, numbers, strict=True))

    def inline_results(self) -> dict[Key, str]:
        """What the macros and inline functions give for sample arguments."""
        program = Path(__file__).with_name("inline_results.c").read_text()
        rows = (line.split("\t") for line in self._execute(program))
        return {Key(name, f"for {inputs}"): result for name, inputs, result in rows}

    def _execute(self, program: str) -> list[str]:
        with tempfile.TemporaryDirectory() as scratch:
            probe = Path(scratch, "probe")
            run([*self.tools.cc, f"-I{self.folder}", "-xc", "-", "-o", probe], program)
            return run([probe]).splitlines()

    def _clang(self, *options: str) -> str:
        command = [self.tools.clang, f"-I{self.folder}", *options, "-xc", "-"]
        return run(command, self.source)

    def _read_macros(self) -> None:
        header = ""
        for line in self._clang("-E", "-dD").splitlines():
            if marker := re.match(r'# \d+ "(.*)"', line):
                header = self._api_header(marker[1])
            elif header and (macro := re.match(r"#define (\w+)(\(.*?\))?(.*)", line)):
                self._add_macro(header, macro[1], macro[2], macro[3].strip())

    def _api_header(self, path: str) -> str:
        """The path's name as a header of the API, or "" if it is a system header."""
        found = API_HEADER.search(path)
        if not found:
            return ""
        # Otherwise an installed UCX would quietly fill in for a missing header.
        if Path(path) != self.folder / found[1]:
            raise SystemExit(f"{found[1]} came from {path}, not from {self.folder}")
        return found[1]

    def _add_macro(self, header: str, name: str, params: str | None, body: str) -> None:
        if not body and re.search(r"_H_?$", name):
            return  # An include guard.
        self.macro_headers[name] = header
        if params:
            self.facts[Key(name, "parameters")] = str(len(re.findall(r"\w+", params)))
            self.inline_code.add(name)
        elif not body or "__attribute__" in body:
            self.facts[Key(name, "macro")] = "defined"
        else:
            self.expressions[Key(name, "value")] = name
            self.expressions[Key(name, "size")] = f"sizeof({name})"

    def _read_declarations(self) -> None:
        tree = self._clang("-fsyntax-only", "-Xclang", "-ast-dump=json")
        nodes: list[Node] = json.loads(tree)["inner"]
        # An unnamed struct or enum goes by the name of its typedef.
        typedef_of = {
            node["inner"][0]["ownedTagDecl"]["id"]: node["name"]
            for node in nodes
            if node["kind"] == "TypedefDecl" and "ownedTagDecl" in node["inner"][0]
        }
        for node in nodes:
            kind, name = node["kind"], node.get("name", "")
            if kind in ("RecordDecl", "EnumDecl"):
                tagged = f"{node.get('tagUsed', 'enum')} {name}"
                name = tagged if name else typedef_of.get(node["id"], "")
            if kind == "EnumDecl":
                self._add_enum(name, node)
            elif not API_NAME.match(name):
                continue
            elif kind == "RecordDecl":
                if node.get("completeDefinition"):
                    self._add_layout(name)
                    self._add_fields(name, "", node)
            else:
                self.facts[Key(name, "type")] = spelling(node)
                if node.get("storageClass") == "static":
                    self.inline_code.add(name)
                elif kind != "TypedefDecl":
                    self.symbols.add(name)

    def _add_layout(self, name: str) -> None:
        self.expressions[Key(name, "size")] = f"sizeof({name})"
        self.expressions[Key(name, "alignment")] = f"_Alignof({name})"

    def _add_enum(self, name: str, node: Node) -> None:
        if API_NAME.match(name):
            self._add_layout(name)
            self.expressions[Key(name, "signedness")] = f"({name})-1 < 0"
        for child in node.get("inner", []):
            if child["kind"] == "EnumConstantDecl" and API_NAME.match(child["name"]):
                self.facts[Key(child["name"], "enum")] = name
                self.expressions[Key(child["name"], "value")] = child["name"]

    def _add_fields(self, record: str, prefix: str, node: Node) -> None:
        nested: Node = {}  # A type defined in place, just before its field.
        for child in node.get("inner", []):
            if child["kind"] == "RecordDecl":
                nested = child
            elif child["kind"] == "FieldDecl":
                inner_prefix = prefix
                if "name" in child:
                    self._add_field(record, prefix + child["name"], child)
                    inner_prefix += child["name"] + "."
                self._add_fields(record, inner_prefix, nested)
                nested = {}

    def _add_field(self, record: str, path: str, node: Node) -> None:
        name = f"{record}.{path}"
        self.facts[Key(name, "type")] = spelling(node)
        self.expressions[Key(name, "offset")] = f"offsetof({record}, {path})"
        self.expressions[Key(name, "size")] = f"sizeof((({record}*)0)->{path})"

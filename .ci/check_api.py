#!/usr/bin/env python3
"""Compares the public API with the list in .ci/api.txt, and with what build/libhusk.so exports.

Each line of the list is a promise to built programs: a function's type, a field's type and offset (on 64-bit
systems), a constant's value, or the size of a struct that cannot grow. --update writes the list anew.
"""

import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
LIST = ROOT / ".ci/api.txt"
HEADERS = sorted((ROOT / "include/husk").glob("*.h"))
INCLUDES = "".join(f"#include <husk/{header.name}>\n" for header in HEADERS)
CLANG = ["clang", "-std=c11", f"-I{ROOT}/include", "-DCL_TARGET_OPENCL_VERSION=120", "-x", "c", "-"]

Node = dict[str, Any]


def run(command: list[str], source: str = "") -> str:
    return subprocess.run(command, input=source, stdout=subprocess.PIPE, text=True, check=True).stdout


def declarations() -> list[Node]:
    tree = run([*CLANG, "-fsyntax-only", "-fparse-all-comments", "-Xclang", "-ast-dump=json"], INCLUDES)
    nodes: list[Node] = json.loads(tree)["inner"]
    return [node for node in nodes if node["kind"] == "EnumDecl" or node.get("name", "").startswith("husk_")]


def members(node: Node, kind: str) -> list[Node]:
    return [member for member in node.get("inner", []) if member["kind"] == kind]


def type_of(node: Node) -> str:
    return str(node["type"]["qualType"]).replace("_Bool", "bool")


def cannot_grow(struct: Node, nodes: list[Node]) -> bool:
    """True of a struct that has reserved fields, is passed or nested by value, or says so itself."""
    uses = [type_of(node) for node in nodes if node["kind"] == "FunctionDecl"]
    uses += [type_of(field) for node in nodes for field in members(node, "FieldDecl")]
    return (
        any(field["name"] == "reserved" for field in members(struct, "FieldDecl"))
        or any(re.search(rf"\b{struct['name']}\b(?! \*)", use) for use in uses)
        or "will not grow" in json.dumps(members(struct, "FullComment"))
    )


def measured_facts(nodes: list[Node]) -> Iterator[tuple[str, str]]:
    """The start of a line, and the C expression whose value ends it."""
    for node in nodes:
        for constant in members(node, "EnumConstantDecl"):
            if constant["name"].startswith("HUSK_"):
                yield f"constant {constant['name']} =", constant["name"]
        fields = members(node, "FieldDecl")
        for field in fields:
            if field["name"] != "reserved":
                offset = f"offsetof(struct {node['name']}, {field['name']})"
                yield f"field {node['name']}.{field['name']}: {type_of(field)} at", offset
        if fields and cannot_grow(node, nodes):
            yield f"size {node['name']} =", f"sizeof(struct {node['name']})"


def measure(facts: Iterator[tuple[str, str]]) -> list[str]:
    body = "".join(f'printf("{text} %lld\\n", (long long){value});\n' for text, value in facts)
    with tempfile.TemporaryDirectory() as folder:
        run([*CLANG, "-o", f"{folder}/facts"], f"{INCLUDES}#include <stdio.h>\nint main(void) {{\n{body}}}\n")
        return run([f"{folder}/facts"]).splitlines()


def macros() -> Iterator[str]:
    for line in run([*CLANG, "-E", "-dM"], INCLUDES).splitlines():
        if match := re.fullmatch(r"#define (HUSK_\w+(?:\(.*?\))?) (.+)", line):
            name, value = match.groups()
            is_fixed_number = re.fullmatch(r"\(?-?\d+\)?", value) and not name.startswith("HUSK_VERSION")
            yield f"macro {name} = {value}" if is_fixed_number else f"macro {name}"


def describe(nodes: list[Node]) -> set[str]:
    kinds = {"FunctionDecl": "function", "TypedefDecl": "type"}
    typed = [f"{kinds[n['kind']]} {n['name']}: {type_of(n)}" for n in nodes if n["kind"] in kinds]
    return {*typed, *measure(measured_facts(nodes)), *macros()}


def export_problems(nodes: list[Node]) -> list[str]:
    functions = [node for node in nodes if node["kind"] == "FunctionDecl" and not node.get("inline")]
    declared = {node["name"] for node in functions if not node["name"].startswith("husk_mpi_")}
    symbols = run(["nm", "--dynamic", "--defined-only", str(ROOT / "build/libhusk.so")])
    exported = {line.split()[-1] for line in symbols.splitlines()}
    return [f"declared but not exported: {name}" for name in sorted(declared - exported)] + [
        f"exported but not declared: {name}" for name in sorted(exported - declared)
    ]


def main() -> int:
    nodes = declarations()
    current = describe(nodes)
    if sys.argv[1:] == ["--update"]:
        LIST.write_text("".join(f"{line}\n" for line in sorted(current)))
        return 0
    promised = set(LIST.read_text().splitlines())
    problems = [f"gone or changed, which breaks programs: {line}" for line in sorted(promised - current)]
    problems += [f"new; run .ci/check_api.py --update: {line}" for line in sorted(current - promised)]
    problems += export_problems(nodes)
    print("\n".join(problems) or f"all {len(promised)} entries of the public API hold")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())

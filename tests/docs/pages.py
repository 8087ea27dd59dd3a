"""Turns a page of the docs into the shell session of someone who follows it. docs/development.md has the rules."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
COMPILERS = {"c": "cc -std=c99", "cpp": "c++ -std=c++20"}
# With --check, status 1 stands for missing kernels, and the JSON has an error only if the manifest is wrong.
LOAD_MANIFEST = (
    "report=$(rudajit warm --check --json --manifest {} || true)\n"
    """python -c 'import json, sys; assert "variants" in (report := json.load(sys.stdin)), report' <<<"$report" """
)


@dataclass
class Block:
    label: str  # what follows the opening fence
    line: int  # of its first line of text
    text: str


def blocks_of(page):
    tokens = MarkdownIt().parse(page.read_text())
    return [Block(t.info.strip(), t.map[0] + 2, t.content) for t in tokens if t.type in ("fence", "code_block")]


def write_file(path, text):
    return f"printf %s {shlex.quote(text)} >{shlex.quote(str(path))}"


def run_python(page, blocks, scratch):
    program = ""
    for block in blocks:
        # A traceback then has the page's line numbers.
        program += "\n" * (block.line - 1 - program.count("\n")) + block.text
    path = scratch / f"{page.name}.py"
    return f"{write_file(path, program)}\npython {path}"


def run_compiled(page, blocks, scratch):
    include = re.compile(r"^#include.*", re.M)
    body = "".join(f'#line {block.line} "{page.name}"\n{block.text}' for block in blocks)
    program = "\n".join([*include.findall(body), "int main(void) {", include.sub("", body), "}"])
    path = scratch / f"main.{blocks[0].label}"
    return (
        f"{write_file(path, program)}\n{COMPILERS[blocks[0].label]} -Wall -Wno-unused -Werror {path} "
        f"$(pkg-config --cflags --libs rudajit) -o {scratch}/main\n{scratch}/main"
    )


def save_or_compare(name, block, later_blocks):
    if (ROOT / name).exists():
        assert block.text in (ROOT / name).read_text(), f"the block at line {block.line} is no excerpt of {name}"
        return ""
    assert any(name in later.text for later in later_blocks), f"no block uses {name}"
    return write_file(name, block.text)


def session_of(page, scratch, shell_labels):
    """A bash script. Of the shell blocks, it has those with the given labels."""
    blocks = blocks_of(page)
    steps = ["set -euo pipefail"]
    for number, block in enumerate(blocks):
        steps.append(f"echo '== {page.name}:{block.line}' >&2")
        alike = [other for other in blocks if other.label == block.label]
        match block.label.split():
            case ["text"] | ["dockerfile"]:
                pass
            case ["sh"] | ["sh", "slow" | "gpu"]:
                # `set -e` overlooks a failure before &&.
                assert "&&" not in block.text, f"put each command at line {block.line} on a line of its own"
                steps += [block.text] * (block.label in shell_labels)
            case ["python"]:
                steps += [run_python(page, alike, scratch)] * (block is alike[-1])
            case ["c" | "cpp"]:
                steps += [run_compiled(page, alike, scratch)] * (block is alike[-1])
            case ["toml"]:
                steps += [write_file(scratch / "page.toml", block.text), LOAD_MANIFEST.format(scratch / "page.toml")]
            case [_, name] if "." in name:
                steps.append(save_or_compare(name, block, blocks[number + 1 :]))
            case _:
                raise AssertionError(f"nothing runs the block at line {block.line}, whose label is {block.label!r}")
    return "\n".join(steps)

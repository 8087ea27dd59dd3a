#!/usr/bin/env python3
"""Puts rudajit-bench's results into docs/performance.md.

The table replaces what stands between `<!-- figure NAME -->` and `<!-- end -->`. If the page shows NAME.svg, that plot
is drawn again too.
"""

import argparse
import json
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

PAGE = Path(__file__).resolve().parents[2] / "docs" / "performance.md"


@dataclass
class Cell:
    speedup: float | None
    share: float | None  # of the nearest limit
    limit: str

    def __str__(self) -> str:
        speedup = "-" if self.speedup is None else f"{self.speedup:.2f}"
        return speedup if self.share is None else f"{speedup}, {self.share:.0%} {self.limit}"


Table = dict[str, dict[str, Cell]]  # by column, then by format


def cell_of(result: dict[str, Any]) -> Cell:
    seconds = result["rudajit"]["seconds"]
    if result["limit_seconds"]:
        return Cell(result["speedup"], result["limit_seconds"] / seconds, "limit")
    memory = "read" if result["operations"] else "copy"
    rates = [(result["bytes"], result["memory_rate"], memory), (result["operations"], result["peak_rate"], "peak")]
    shares = [(amount / seconds / rate, name) for amount, rate, name in rates if rate]
    return Cell(result["speedup"], *max(shares)) if shares else Cell(result["speedup"], None, "")


def table_of(results: list[dict[str, Any]]) -> Table:
    """A column is named by what differs among the results."""
    labels = [(r["operation"], f"{r['n']} x {r['k']}", r["dtype"], r["precision"], str(r["rows"])) for r in results]
    varies = [len(set(values)) > 1 for values in zip(*labels, strict=True)]
    table: Table = {}
    for label, result in zip(labels, results, strict=True):
        column = ", ".join(part for part, shown in zip(label, varies, strict=True) if shown) or " ".join(label[3:])
        table.setdefault(column, {})[result["format"]] = cell_of(result)
    return table


def formats_of(table: Table) -> list[str]:
    return list(dict.fromkeys(name for cells in table.values() for name in cells))


def markdown(table: Table) -> str:
    rows = [[name, *(str(cells.get(name, "")) for cells in table.values())] for name in formats_of(table)]
    lines = ["| " + " | ".join(row) + " |" for row in [["format", *table], *rows]]
    lines.insert(1, "|---" * (len(table) + 1) + "|")
    return "\n".join(lines)


def plot(table: Table, path: Path) -> None:
    formats = formats_of(table)
    figure = Figure(figsize=(10, 1.6 + 0.22 * len(formats)), layout="constrained")
    speedups, shares = figure.subplots(1, 2, sharey=True)
    for index, (column, cells) in enumerate(table.items()):
        places = [formats.index(name) for name in cells]
        style = f"C{index // 2 % 10}{'ox'[index % 2]}"
        speedups.plot([cell.speedup for cell in cells.values()], places, style, markersize=5, label=column)
        shares.plot([cell.share for cell in cells.values()], places, style, markersize=5)
    speedups.set_xscale("log", base=2)
    speedups.xaxis.set_major_formatter("{x:g}")
    speedups.set_yticks(range(len(formats)), formats)
    speedups.set(xlabel="speed, as a multiple of ggml's", ylim=(len(formats), -1))
    shares.xaxis.set_major_formatter("{x:.0%}")
    shares.set(xlabel="share of the hardware's nearest limit", xlim=(0, None))
    for axes in (speedups, shares):
        axes.axvline(1, color="black", linewidth=0.8)
        axes.grid(color="0.92")
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "rudajit"}):
        figure.savefig(path, metadata={"Date": None})


def main() -> str | None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name")
    parser.add_argument("results", nargs="+", type=Path, help="files from --json")
    parser.add_argument("--page", type=Path, default=PAGE)
    options = parser.parse_args()

    results = [cell for path in options.results for cell in json.loads(path.read_bytes())["cells"]]
    if not results or not all(result["right"] for result in results):
        return "figure.py: the results are empty, or have a wrong answer"
    page = options.page.read_text(encoding="utf-8")
    place = re.search(rf"<!-- figure {re.escape(options.name)} -->\n(.*?)<!-- end -->", page, re.DOTALL)
    if place is None:
        names = ", ".join(re.findall(r"<!-- figure (\S+) -->", page))
        return f"figure.py: {options.page} has no figure {options.name!r}; it has {names}"

    table = table_of(results)
    options.page.write_text(f"{page[: place.start(1)]}\n{markdown(table)}\n\n{page[place.end(1) :]}", encoding="utf-8")
    if f"({options.name}.svg)" in page:
        plot(table, options.page.with_name(f"{options.name}.svg"))
    return None


if __name__ == "__main__":
    sys.exit(main())

"""Times flip, scan and run-length encoding beside a copy and beside PyTorch, whose scans are CUB's on a GPU."""

import argparse
import json
import random
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from contest import Side, contest

import rudajit as rj

# By element size.
ELEMENTS = {1: torch.uint8, 2: torch.float16, 4: torch.float32, 8: torch.float64, 16: torch.complex128}
PEER_SCANS: dict[str, Callable[[torch.Tensor, int, torch.Tensor], torch.Tensor]] = {
    "sum": lambda x, axis, out: torch.cumsum(x, axis, dtype=x.dtype, out=out),
    "product": lambda x, axis, out: torch.cumprod(x, axis, dtype=x.dtype, out=out),
    "max": lambda x, axis, _: torch.cummax(x, axis).values,
    "a > b ? a : b": lambda x, axis, _: torch.cummax(x, axis).values,
}


@dataclass
class Race:
    ours: Side
    peer: Side
    moved: int  # bytes read and written
    right: bool
    reads_back: bool = False  # so that no graph can hold it


class Memory:
    """Arrays for every case, made once: a large allocation takes longer than the work on it."""

    def __init__(self, size: int, device: str) -> None:
        self.size = size
        self.noise = torch.randint(0, 4, (size,), dtype=torch.uint8, device=device)
        self.pools = [torch.zeros_like(self.noise) for _ in range(3)]

    def array(self, pool: int, shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
        """A size of -1 stands for as many as fit."""
        known = abs(int(torch.tensor(shape).prod()))
        count = self.size // dtype.itemsize // known * known if -1 in shape else known
        return self.pools[pool].view(dtype)[:count].view(shape)

    def filled(self, shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
        x = self.array(0, shape, dtype)
        return x.copy_(self.noise[: x.numel()].view(x.shape))


def flip(shape: tuple[int, ...], axes: list[int], dtype: torch.dtype, memory: Memory, transposed: bool = False) -> Race:
    x = memory.filled(shape, dtype)
    x = x.transpose(0, 1) if transposed else x
    out = memory.array(1, x.shape, dtype)
    right = torch.equal(rj.flip(x, axes, out=out), torch.flip(x, axes))
    if x.numel() <= 1000:
        return Race(lambda: rj.flip(x, axes), lambda: torch.flip(x, axes), 2 * x.nbytes, right)
    return Race(lambda: rj.flip(x, axes, out=out), lambda: torch.flip(x, axes), 2 * x.nbytes, right)


def flip_transposed(shape: tuple[int, ...], axes: list[int], dtype: torch.dtype, memory: Memory) -> Race:
    return flip(shape, axes, dtype, memory, transposed=True)


def scan(shape: tuple[int, ...], axis: int, dtype: torch.dtype, op: str, memory: Memory) -> Race:
    x = memory.filled(shape, dtype)
    if op == "product":
        x.bitwise_or_(1)
    elif dtype.is_floating_point:
        x.sub_(1.5)  # so that every sum is exact in f32
    out, theirs = memory.array(1, shape, dtype), memory.array(2, shape, dtype)
    wide = x.float() if dtype.itemsize == 2 and dtype.is_floating_point else x
    expected = PEER_SCANS[op](wide, axis, theirs if wide is x else torch.empty_like(wide)).to(dtype)
    right = torch.equal(rj.scan(x, op, axis, out=out), expected)
    return Race(lambda: rj.scan(x, op, axis, out=out), lambda: PEER_SCANS[op](x, axis, theirs), 2 * x.nbytes, right)


def runs(shape: tuple[int, ...], mean_run: int, dtype: torch.dtype, memory: Memory) -> Race:
    x = memory.array(0, shape, dtype)
    x = x[: memory.size * min(mean_run, 8) // 8 // 2]  # the offsets are 8 bytes a run
    block = (torch.rand(min(len(x), 1 << 22), device=x.device) < 1 / mean_run).cumsum(0).remainder(101).to(dtype)
    for part in x.split(len(block)):
        part.view(len(part), -1).copy_(block[: len(part), None])
    numbers = [torch.empty(len(x), dtype=torch.int64, device=x.device) for _ in range(2)]
    out = (memory.array(1, x.shape, dtype), *numbers)
    ours = partial(rj.run_length_encode, x, out=out if len(x) > 1000 else None)
    values, offsets, lengths = ours()
    heads = (x[1:] != x[:-1]).view(len(x) - 1, -1).any(1).nonzero()[:, 0] + 1
    right = torch.equal(offsets[1:], heads) and torch.equal(values, x[offsets])
    right = right and torch.equal(lengths.cumsum(0) - lengths, offsets) and int(lengths.sum()) == len(x)
    # PyTorch takes a microsecond or more for a record, so it gets the same bytes as scalars.
    keys = x.view(-1)
    peer = partial(torch.unique_consecutive, keys, return_counts=True)
    return Race(ours, peer, x.nbytes + values.nbytes + offsets.nbytes + lengths.nbytes, right, reads_back=True)


def cases(seed: int) -> Iterator[tuple[Any, ...]]:
    u8, f16, f32 = torch.uint8, torch.float16, torch.float32
    draw = random.Random(seed)
    for dtype in ELEMENTS.values():
        yield flip, (-1,), [0], dtype
    for axes in [0], [1], [2], [0, 1], [0, 2]:
        yield flip, (-1, 1921, 3), axes, u8
    for _ in range(6):
        shape = (-1, *(round(2 ** draw.uniform(1, 7)) for _ in range(draw.randint(1, 3))))
        yield flip, shape, sorted(draw.sample(range(len(shape)), 2)), draw.choice(list(ELEMENTS.values()))
    for dtype in u8, f32:
        for shape in (-1, 3001), (8192, -1), (-1, 3), (3, -1):
            yield flip_transposed, shape, [0], dtype
    yield flip_transposed, (-1, 1921, 3), [0], u8
    for dtype in u8, f16, torch.bfloat16, torch.int32, f32, torch.int64, torch.float64:
        yield scan, (-1,), 0, dtype, "sum"
    yield scan, (-1,), 0, torch.int32, "product"
    yield scan, (-1,), 0, f32, "max"
    yield scan, (-1,), 0, f32, "a > b ? a : b"
    for width in 3, draw.randint(17, 64), draw.randint(300, 3000), 50_000:
        yield scan, (-1, width), 1, f32, "sum"
        yield scan, (-1, width), 0, f32, "sum"
    for dtype in u8, f32, torch.int64:
        for mean_run in 2, 16, 1000:
            yield runs, (-1,), mean_run, dtype
    yield runs, (-1, 3), 16, u8
    yield flip, (1000,), [0], f32
    yield scan, (1000,), 0, f32, "sum"
    yield runs, (1000,), 16, f32


def measure(race: Race, memory: Memory, options: argparse.Namespace) -> dict[str, Any]:
    source, target = memory.pools[0], memory.pools[2]
    small = race.moved < 100_000
    # The best of a plain copy's forms: rudajit's own streams its stores, which memcpy may not.
    sides = {"ours": race.ours, "copy": lambda: target.copy_(source), "stream": lambda: rj.flip(source, (), out=target)}
    if small or not options.no_peer:
        sides["peer"] = race.peer
    graphs = frozenset(() if options.device == "cpu" or small or race.reads_back else sides)
    seconds = contest(sides, options.seconds, graphs=graphs)
    rate = race.moved / seconds["ours"]
    return {
        "microseconds": seconds["ours"] * 1e6,
        "gb_per_s": rate / 1e9,
        "of_copy": rate * seconds["copy"] / (2 * memory.size),
        "of_best_copy": rate * min(seconds["copy"], seconds["stream"]) / (2 * memory.size),
        "times_pytorch": seconds["peer"] / seconds["ours"] if "peer" in seconds else None,
        "right": race.right,
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--json", type=Path, help="a file for the figures")
    parser.add_argument("--only", default="", help="a regular expression for the names of the cases")
    parser.add_argument("--mib", type=int, help="the size of an input; default 128, or 512 on a GPU")
    parser.add_argument("--seconds", type=float, default=0.04, help="for each side of a case")
    parser.add_argument("--seed", type=int, default=1, help="for the shapes that are drawn")
    parser.add_argument("--no-peer", action="store_true", help="time the copies only")
    options = parser.parse_args()

    torch.manual_seed(options.seed)
    memory = Memory((options.mib or (128 if options.device == "cpu" else 512)) << 20, options.device)
    results = []
    print(f"{'':52}{'us':>9}{'GB/s':>8}{'of copy':>9}{'of best':>9}{'x PyTorch':>11}")
    for make, *arguments in cases(options.seed):
        name = " ".join(map(str, [make.__name__, *arguments])).replace("torch.", "")
        if re.search(options.only, name):
            row: dict[str, Any] = {"case": name} | measure(make(*arguments, memory), memory, options)
            results.append(row)
            peer = f"{row['times_pytorch']:11.1f}" if row["times_pytorch"] else ""
            figures = f"{name:52}{row['microseconds']:9.1f}{row['gb_per_s']:8.1f}"
            figures += f"{row['of_copy']:9.0%}{row['of_best_copy']:9.0%}"
            print(figures + peer + ("" if row["right"] else "  WRONG"), flush=True)
            if options.json:
                options.json.write_text(json.dumps({"device": options.device, "results": results}, indent=1))
    return 0 if all(row["right"] for row in results) else 1


if __name__ == "__main__":
    sys.exit(main())

"""Times every operation through every interface, on drawn shapes, strides, types and threads, and ranks the gaps."""

import argparse
import json
import random
import re
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import ml_dtypes
import survey_native as native
import torch
from contest import Side, contest
from survey_cases import LAYOUTS, SIZES, Case, Setting, makers
from torch import Tensor

import rudajit as rj
import rudajit.torch

TYPES = (torch.float32, torch.float16, torch.bfloat16)
INTERFACES = ("C++", "C", "out=", "NumPy", "tensors", "PyTorch")
ALL_THREADS = rj.cpu_threads()
LEAST_LIMIT = 1e-5  # below this many seconds, the cost of a call binds, and the peer alone sets the pace


def variations(turn: int) -> Iterator[tuple[str, torch.dtype, int]]:
    """The plain case first; then each layout, each type and a single thread, of which pairs meet as `turn` goes on."""
    yield LAYOUTS[0], TYPES[0], ALL_THREADS
    for dtype in TYPES[1:]:
        yield LAYOUTS[0], dtype, ALL_THREADS
    for index, layout in enumerate(LAYOUTS[1:]):
        yield layout, TYPES[(turn + index) % len(TYPES)], ALL_THREADS
    yield LAYOUTS[0], TYPES[turn % len(TYPES)], 1


def listed(results: Any) -> list[Any]:
    return list(results) if isinstance(results, tuple) else [results]


def as_numpy(x: Tensor) -> Any:
    return x.view(torch.int16).numpy().view(ml_dtypes.bfloat16) if x.dtype == torch.bfloat16 else x.numpy()


def bytes_spanned(x: Tensor) -> int:
    """With the gaps between the elements, which the same cache lines hold."""
    return x.nbytes * min(x.stride())


def is_right(got: Tensor, expected: Tensor) -> bool:
    got, expected = (each[: len(expected)][-64:].double() for each in (got, expected))
    return bool((got - expected).norm() <= 0.02 * expected.norm())


def measure(case: Case, threads: int, every_interface: bool, pools: list[Tensor], seconds: float) -> dict[str, Any]:
    function = getattr(rj, case.operation)
    allocating = partial(case.call, function, case.weight, *case.inputs)
    results = listed(allocating())
    outputs = case.outputs or [torch.empty_like(each) for each in results]
    into_outputs = partial(allocating, out=tuple(outputs) if len(outputs) > 1 else outputs[0])
    results = listed(into_outputs())
    expected = case.expected() if case.expected else listed(case.peer())[0]
    right = is_right(results[0], expected)

    # A copy of as many bytes, so that the caches hold as much of it.
    half = (sum(map(bytes_spanned, [*case.inputs, *results])) + case.other_bytes) // 2
    sides: dict[str, Side] = {
        "out=": into_outputs,
        "peer": case.peer,
        "copy": partial(rj.flip, pools[0][:half], (), out=pools[1][:half]),
    }
    repeats = 1 if half > 1 << 18 else 100
    if case.inputs:
        sides["tensors"] = allocating
    if every_interface:
        count = [torch.empty(1, dtype=torch.int64)] if case.operation == "run_length_encode" else []
        native.set_call(case.operation, [*case.inputs, *outputs, *count], case.option)
        for name, call in {"C++": native.call_cpp, "C": native.call_c}.items():
            outputs[0].zero_()
            call(1)
            right &= is_right(outputs[0], expected)
            sides[name] = partial(call, repeats)
        sides["NumPy"] = partial(case.call, function, case.weight, *map(as_numpy, case.inputs))
        packed = case.weight and rudajit.torch.PackedWeight(case.weight)
        sides["PyTorch"] = partial(case.call, getattr(rudajit.torch, case.operation), packed, *case.inputs)
        right &= is_right(listed(sides["PyTorch"]())[0], expected)
    times = contest(sides, seconds, rounds=3)
    times |= {name: times[name] / repeats for name in ("C++", "C") if name in times}

    fast = case.operation.startswith("matmul") and case.option == 1
    limit = max(times.pop("copy"), case.flops / native.peak(threads, fast))
    return {"seconds": times, "limit": limit if limit >= LEAST_LIMIT else None, "right": right}


def gaps(row: dict[str, Any]) -> Iterator[tuple[float, str]]:
    """How many times too slow each interface is. The goal is the peer's speed, and with outputs given, the limit's."""
    times = row["seconds"]
    for name in INTERFACES:
        if name in times:
            allocates = name in INTERFACES[3:]
            goal = times["peer"] if allocates or not row["limit"] else min(times["peer"], row["limit"])
            yield times[name] / goal, name


def show(row: dict[str, Any]) -> None:
    times = row["seconds"]
    cells = "".join(f"{times[name] * 1e6:10.1f}" if name in times else " " * 10 for name in (*INTERFACES, "peer"))
    share = f"{row['limit'] / times['out=']:7.0%}" if row["limit"] else ""
    print(f"{row['case']:56}{row['shape']:32}{cells}{share}{'' if row['right'] else '  WRONG'}", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, help="a file for the figures")
    parser.add_argument("--only", default="", help="a regular expression for the names of the cases")
    parser.add_argument("--seconds", type=float, default=0.012, help="for each side of a case")
    parser.add_argument("--seed", type=int, default=1, help="for the shapes, which are drawn")
    options = parser.parse_args()

    pools = [torch.from_numpy(torch.ones(1 << 28, dtype=torch.uint8).numpy().copy()) for _ in range(2)]
    rows: list[dict[str, Any]] = []
    print(f"{'us':88}" + "".join(f"{name:>10}" for name in (*INTERFACES, "peer")) + "  limit")
    work = [(name, make, size) for name, make in makers() for size in SIZES]
    for turn, (name, make, size) in enumerate(work):
        for index, (layout, dtype, threads) in enumerate(variations(options.seed + turn + turn // len(SIZES))):
            title = f"{name}, {size}, {layout}, {str(dtype).removeprefix('torch.')}, {threads}"
            if re.search(options.only, title):
                rj.set_cpu_threads(threads)
                torch.set_num_threads(threads)
                torch.manual_seed(options.seed)
                case = make(Setting(SIZES[size], layout, dtype, random.Random(f"{options.seed} {name} {size}")))
                rows.append({"case": title, "shape": case.shape})
                rows[-1] |= measure(case, threads, index == 0, pools, options.seconds)
                show(rows[-1])
    print("\nThe widest gaps:")
    for (gap, interface), title in sorted(((max(gaps(row)), row["case"]) for row in rows), reverse=True)[:25]:
        print(f"{gap:6.1f} x  {title}, through {interface}")
    if options.json:
        options.json.write_text(json.dumps(rows, indent=1))
    return 0 if all(row["right"] for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())

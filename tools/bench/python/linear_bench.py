"""Times matmul on plain weights beside PyTorch's linear, with activations of the weights' type."""

import argparse
import json
import sys
from functools import partial
from pathlib import Path

import torch
from contest import Side, contest

import rudajit as rj

TYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
SIDE = 4096
ERROR_BOUND = 1e-2


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--json", type=Path)
    options = parser.parse_args()
    torch.manual_seed(1)

    results = []
    print("| weights | rows | `exact`, µs | `fast` | PyTorch |\n|---|---|---|---|---|")
    for name, dtype in TYPES.items():
        values = (torch.randn(SIDE, SIDE) / 25).to(dtype)
        ours = rj.Weight(values.view(torch.uint8).numpy(), name, (SIDE, SIDE), device=options.device)
        theirs = values.to(options.device)
        for rows in (1, 32, 256):
            x = torch.randn(rows, SIDE).to(options.device, dtype)
            sides: dict[str, Side] = {mode: partial(rj.matmul, x, ours, precision=mode) for mode in ("exact", "fast")}
            sides["PyTorch"] = partial(torch.nn.functional.linear, x, theirs)
            expected = x[-1].double() @ theirs.double().T
            for label, side in sides.items():
                if not (torch.as_tensor(side())[-1] - expected).norm() <= ERROR_BOUND * expected.norm():
                    print(f"{label} is wrong for {name} at {rows} rows", file=sys.stderr)
                    return 1
            seconds = contest(sides, seconds=0.1, graphs=frozenset(() if options.device == "cpu" else sides))
            results.append({"format": name, "rows": rows, "seconds": seconds})
            print(f"| {name} | {rows} |", " | ".join(f"{each * 1e6:,.0f}" for each in seconds.values()), "|")
    if options.json:
        options.json.write_text(json.dumps(results))
    return 0


if __name__ == "__main__":
    sys.exit(main())

"""What the smallest call costs from Python, beside torch.add on one element."""

import argparse
import json
from pathlib import Path

import numpy as np
import torch
from contest import Side, contest

import rudajit as rj


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--json", type=Path)
    options = parser.parse_args()

    values = np.arange(16 * 32, dtype=np.float32).reshape(16, 32)
    w = rj.Weight(values.view(np.uint8), "f32", values.shape, device=options.device)
    one, total = torch.ones(1, device=options.device), torch.ones(1, device=options.device)
    x, out = torch.ones(32, device=options.device), torch.ones(16, device=options.device)
    assert np.array_equal(rj.matmul(x, w, out=out).cpu(), values.sum(axis=1))
    sides: dict[str, Side] = {
        "torch.add, out=": lambda: torch.add(one, one, out=total),
        "torch.add": lambda: torch.add(one, one),
        "matmul on PyTorch, out=": lambda: rj.matmul(x, w, out=out),
        "matmul on PyTorch": lambda: rj.matmul(x, w),
    }
    if options.device == "cpu":
        numpy_x, numpy_out = x.numpy(), out.numpy()
        sides["matmul on NumPy, out="] = lambda: rj.matmul(numpy_x, w, out=numpy_out)
        sides["matmul on NumPy"] = lambda: rj.matmul(numpy_x, w)

    seconds = contest(sides, rounds=15)
    for name, time in seconds.items():
        peer = "torch.add, out=" if name.endswith("out=") else "torch.add"
        print(f"{name:26} {time * 1e9:6.0f} ns  {time / seconds[peer]:.2f} of {peer}")
    if options.json:
        options.json.write_text(json.dumps(seconds))


if __name__ == "__main__":
    main()

"""Times the gated delta rule beside flash-linear-attention on a GPU, and beside transformers' PyTorch on a CPU."""

import argparse
import inspect
import json
import math
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from contest import Side, contest

import rudajit as rj

GPU_WORK = "1x64,1x512,1x2048,1x8192,1x32768,8x2048,1x1,4x1,16x1,64x1,256x1,16x4"
CPU_WORK = "1x64,1x1024,1x1,32x1"
DECODES_BELOW = 16
GPU_CACHE_BYTES = 128 << 20

Results = tuple[torch.Tensor, torch.Tensor]


@dataclass
class Work:
    """Inputs as a model has them: q and k are yet to be normalised, and g is f32."""

    inputs: list[torch.Tensor]  # q, k, v, g, beta
    states: list[torch.Tensor]  # a call takes each in turn, so that a GPU's cache does not hold them

    @staticmethod
    def of(work: tuple[int, int], options: argparse.Namespace) -> "Work":
        (key_heads, heads), (key_size, value_size) = options.heads, options.size
        dtype = getattr(torch, options.dtype)

        def drawn(count: int, *size: int) -> torch.Tensor:
            if options.head_major:
                return torch.randn(work[0], count, work[1], *size, device=options.device).transpose(1, 2)
            return torch.randn(*work, count, *size, device=options.device)

        q, k = (drawn(key_heads, key_size).to(dtype) for _ in range(2))
        g, beta = -0.01 * (1.5 * drawn(heads)).exp(), drawn(heads).sigmoid().to(dtype)
        state = torch.randn(work[0], heads, key_size, value_size, device=options.device)
        copies = min(64, math.ceil(GPU_CACHE_BYTES / state.nbytes)) if state.is_cuda and work[1] < DECODES_BELOW else 1
        return Work([q, k, drawn(heads, value_size).to(dtype), g, beta], [state.clone() for _ in range(copies)])

    def expected(self) -> tuple[Any, Any]:
        """The last head of the last sequence, by the recurrence in float64."""
        q, k, v, g, beta = (each[-1, :, -1].double().cpu().numpy() for each in self.inputs)
        q, k = (x / np.sqrt((x * x).sum(-1, keepdims=True) + 1e-6) for x in (q, k))
        state = self.states[0][-1, -1].double().cpu().numpy()
        out = np.empty_like(v)
        for t in range(len(v)):
            state *= math.exp(g[t])
            state += np.outer(k[t], beta[t] * (v[t] - k[t] @ state))
            out[t] = q[t] @ state / math.sqrt(len(state))
        return out, state


def error_of(results: Results, expected: tuple[Any, Any]) -> float:
    checked = (results[0][-1, :, -1], results[1][-1, -1])
    errors = [
        np.linalg.norm(got.double().cpu().numpy() - right) / np.linalg.norm(right)
        for got, right in zip(checked, expected, strict=True)
    ]
    return float(np.max(errors))


def peer_call(inputs: list[torch.Tensor], state: torch.Tensor) -> Results:
    q, k, v, g, beta = inputs
    if q.is_cuda:
        from fla.ops.gated_delta_rule import chunk_gated_delta_rule, fused_recurrent_gated_delta_rule

        chunked, recurrent = chunk_gated_delta_rule, fused_recurrent_gated_delta_rule
    else:
        from transformers.models.qwen3_next import modeling_qwen3_next as qwen

        chunked = inspect.unwrap(qwen.torch_chunk_gated_delta_rule)
        recurrent = inspect.unwrap(qwen.torch_recurrent_gated_delta_rule)
        q, k = (x.repeat_interleave(v.shape[2] // x.shape[2], 2) for x in (q, k))
    results: Results = (recurrent if q.shape[1] < DECODES_BELOW else chunked)(
        q, k, v, g=g, beta=beta, initial_state=state, output_final_state=True, use_qk_l2norm_in_kernel=True
    )
    return results


def measure(shape: tuple[int, int], options: argparse.Namespace, copy: Side, copied_bytes: int) -> dict[str, Any]:
    work = Work.of(shape, options)
    q, k, v, g, beta = work.inputs
    out = torch.empty_like(v)
    indices = torch.arange(shape[0], dtype=torch.int32, device=options.device)
    pools = [state.clone() for state in work.states]
    new_states = [torch.empty_like(state) for state in work.states]

    def ours(state: torch.Tensor, **more: Any) -> Results:
        return rj.gated_delta_rule(
            q, k, v, g, beta, initial_state=state, normalize_qk=True, chunk=options.chunk, **more
        )

    sides: dict[str, Any] = {
        "new": lambda: [ours(old, out=(out, new)) for old, new in zip(work.states, new_states, strict=True)],
        "in_place": lambda: [ours(pool, state_indices=indices, out=out) for pool in pools],
        "peer": lambda: [peer_call(work.inputs, state) for state in work.states],
    }
    expected = work.expected()
    errors = {}
    for name in list(sides):
        try:
            errors[name] = error_of(sides[name]()[0], expected)
        except Exception as error:  # a peer that fails costs only its own figures
            if name != "peer":
                raise
            print(f"the peer failed: {error!r}", file=sys.stderr)
            del sides[name]
    sides["copy"] = copy
    totals = contest(sides, options.seconds, graphs=frozenset(sides if out.is_cuda else ()))
    seconds = {name: totals[name] / len(pools) for name in errors}
    bound = 1e-4 if v.dtype == torch.float32 else 1e-2
    peer = seconds["peer"] if errors.get("peer", math.inf) <= 5 * bound else None
    moved = 2 * pools[0].nbytes + q.nbytes + k.nbytes + 2 * v.nbytes
    return {
        "sequences": shape[0],
        "tokens": shape[1],
        "seconds": seconds,
        "errors": errors,
        "right": errors["new"] <= bound and errors["in_place"] <= bound,
        "ratio": {name: peer and peer / seconds[name] for name in ("new", "in_place")},
        "of_copy_rate": {name: moved / seconds[name] * totals["copy"] / copied_bytes for name in ("new", "in_place")},
    }


def pair(text: str) -> tuple[int, int]:
    first, second = map(int, text.split("x"))
    return first, second


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--work", help="SEQUENCESxTOKENS, with commas between")
    parser.add_argument("--heads", type=pair, default=(16, 32), help="HKxHV")
    parser.add_argument("--size", type=pair, default=(128, 128), help="KxV")
    parser.add_argument("--dtype", choices=["float32", "float16", "bfloat16"], help="by default bfloat16 on a GPU")
    parser.add_argument("--chunk", type=int)
    parser.add_argument("--head-major", action="store_true", help="inputs are transposed views of [B, H, T, size]")
    parser.add_argument("--seconds", type=float, default=0.1, help="for each side of each case")
    parser.add_argument("--json", type=Path)
    options = parser.parse_args()
    on_gpu = options.device.startswith("cuda")
    options.dtype = options.dtype or ("bfloat16" if on_gpu else "float32")

    if ":" in options.device:
        torch.cuda.set_device(options.device)
    torch.manual_seed(1)
    torch.set_grad_enabled(False)
    source = torch.ones(256 << 20, dtype=torch.uint8, device=options.device)
    target = torch.zeros_like(source)
    print(f"{'work':>9} {'states':>9} {'ms':>9} {'peer ms':>9} {'ratio':>6} {'% copy':>7} {'error':>8}")
    rows = []
    for text in (options.work or (GPU_WORK if on_gpu else CPU_WORK)).split(","):
        row = measure(pair(text), options, lambda: target.copy_(source), 2 * source.nbytes)
        rows.append(row)
        for name, ratio in row["ratio"].items():
            own, peer = row["seconds"][name], row["seconds"].get("peer", math.nan)
            print(
                f"{text:>9} {name:>9} {1e3 * own:9.4f} {1e3 * peer:9.4f}"
                f" {ratio or math.nan:6.2f} {100 * row['of_copy_rate'][name]:7.0f} {row['errors'][name]:8.1e}",
                flush=True,
            )
        if options.json:
            options.json.write_text(json.dumps(rows, indent=1))
    return 0 if all(row["right"] for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())

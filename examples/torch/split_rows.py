"""Splits a model's linear layers by rows among processes, and prints the tokens that it generates.

    RUDAJIT_CACHE_DIR=/shared/kernels torchrun --nproc-per-node 2 split_rows.py MODEL.gguf

The processes share one cache, so each kernel is compiled once. Each keeps its own rows only.
"""

import copy
import os
import sys

import torch
import torch.distributed as dist

import rudajit.torch as rt


class RowSplitLinear(torch.nn.Module):
    def __init__(self, whole: rt.Linear) -> None:
        super().__init__()
        self.out_features = whole.out_features
        self.share = -(-whole.out_features // dist.get_world_size())
        rows = slice(dist.get_rank() * self.share, (dist.get_rank() + 1) * self.share)
        # A slice may share the whole weight's memory; a copy lets that go.
        own = copy.copy(whole.weight[rows])
        self.part = rt.Linear(own, None if whole.bias is None else whole.bias[rows].clone(), whole.precision)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        own = torch.nn.functional.pad(self.part(x), (0, self.share - self.part.out_features))
        parts = [torch.empty_like(own) for _ in range(dist.get_world_size())]
        dist.all_gather(parts, own)
        return torch.cat(parts, -1)[..., : self.out_features]


def main() -> None:
    device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if torch.cuda.is_available() else "cpu")
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    model = rt.from_gguf(sys.argv[1])
    for name in [name for name, module in model.named_modules() if isinstance(module, rt.Linear)]:
        model.set_submodule(name, RowSplitLinear(model.get_submodule(name)))
    tokens = model.to(device).generate(torch.tensor([[1, 2, 3]], device=device), max_new_tokens=8, do_sample=False)
    if dist.get_rank() == 0:
        print(tokens[0].tolist())
    dist.destroy_process_group()


if __name__ == "__main__":
    main()

"""rudajit.torch beside the GGUF loading of transformers, which dequantizes: memory, speed and perplexity."""

import argparse
import json
import multiprocessing
import re
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import torch
import transformers
from contest import Side, contest

import rudajit.torch as rt

PROMPT_TOKENS, NEW_TOKENS, WINDOW, WINDOWS = 256, 8, 512, 4


def load(side: str, path: Path, device: str) -> Any:
    if side in ("exact", "fast"):
        return rt.from_gguf(path, device=device, precision=side)
    return transformers.AutoModelForCausalLM.from_pretrained(path.parent, gguf_file=path.name).to(device)


def resident(field: str) -> int:
    return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) * 1024


def memory_of(side: str, path: Path) -> dict[str, int]:
    """In a process of its own. The bare framework has run a model of the same kind, and one layer deep."""
    tiny = transformers.LlamaConfig(vocab_size=8, hidden_size=64, intermediate_size=64, num_hidden_layers=1)
    transformers.LlamaForCausalLM(tiny)(torch.tensor([[1, 2]]))
    before = resident("VmRSS")
    model = load(side, path, "cpu")
    with torch.no_grad():
        model(torch.tensor([[1, 2]]))
    return {"held": resident("VmRSS") - before, "peak": resident("VmHWM") - before}


def report_memory(path: Path) -> dict[str, Any]:
    figures = {}
    # The first run of ours fills the kernel cache.
    for side in ("fast", "fast", "transformers"):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            figures[side] = pool.apply(memory_of, (side, path))
    for side, sizes in figures.items():
        print(
            f"{side:13}",
            *(
                f"{name} {size / 1e6:.0f} MB, {size / path.stat().st_size:.2f} x the file;"
                for name, size in sizes.items()
            ),
        )
    return figures


def report_speed(models: dict[str, Any], device: str) -> dict[str, Any]:
    tokens = torch.arange(PROMPT_TOKENS, device=device)[None] + 100
    jobs = {
        "prompt": (PROMPT_TOKENS, lambda model: model(tokens, logits_to_keep=1)),
        "generation": (
            NEW_TOKENS,
            lambda model: model.generate(
                tokens[:, :1], min_new_tokens=NEW_TOKENS, max_new_tokens=NEW_TOKENS, do_sample=False
            ),
        ),
    }
    figures = {}
    for job, (count, run) in jobs.items():
        sides: dict[str, Side] = {side: partial(run, model) for side, model in models.items()}
        rates = figures[job] = {side: count / seconds for side, seconds in contest(sides, rounds=3).items()}
        print(
            f"{job:13}",
            *(f"{side} {rate:.1f} tokens/s, {rate / rates['transformers']:.2f} x;" for side, rate in rates.items()),
        )
    return figures


def report_perplexity(models: dict[str, Any], path: Path, device: str) -> dict[str, float]:
    """On the start of Python's language reference."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(path.parent, gguf_file=path.name)
    text = "".join(topics.values())[: 10 * WINDOW * WINDOWS]
    windows = tokenizer(text, return_tensors="pt").input_ids[0, : WINDOW * WINDOWS].view(-1, 1, WINDOW).to(device)
    figures = {
        side: torch.stack([model(each, labels=each).loss for each in windows]).mean().exp().item()
        for side, model in models.items()
    }
    print(
        "perplexity   ",
        *(f"{side} {value:.4f}, {value / figures['transformers'] - 1:+.3%};" for side, value in figures.items()),
    )
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a Llama model; random_model.py writes one for memory and speed")
    parser.add_argument(
        "--measure", default="memory,speed", help="of memory, speed and perplexity (default: %(default)s)"
    )
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--json", type=Path)
    options = parser.parse_args()
    path, device = options.model.resolve(), options.device

    figures: dict[str, Any] = {}
    if "memory" in options.measure:
        figures["memory"] = report_memory(path)
    if options.measure != "memory":
        models = {side: load(side, path, device) for side in ("transformers", "exact", "fast")}
        print(f"transformers holds {models['transformers'].dtype}")
        torch.set_grad_enabled(False)
    if "speed" in options.measure:
        figures["speed"] = report_speed(models, device)
    if "perplexity" in options.measure:
        figures["perplexity"] = report_perplexity(models, path, device)
    if options.json:
        options.json.write_text(json.dumps(figures))


if __name__ == "__main__":
    main()

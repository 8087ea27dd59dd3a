"""The ggml backend under llama.cpp's own programs, which scripts/peers.sh builds for `make test-full`."""

import re
import sys
from pathlib import Path

import gguf
import numpy as np
import pytest
from ggml_support import BACKEND, PEERS
from support import BUILD, FULL

sys.path.append(str(Path(__file__).parents[2] / "tools/bench/python"))
from llama_cpp import llama_bench, perplexity, run_tool, warmed_backend
from random_model import tame_blocks, write_random_model

pytestmark = pytest.mark.skipif(not FULL, reason="llama.cpp's programs run in make test-full")
MIXES = ["Q4_K_M", "IQ3_S"]


def real_model(mix):
    return PEERS / f"models/SmolLM2-135M-Instruct-{mix}.gguf"


@pytest.mark.parametrize(("operation", "least"), [("MUL_MAT", 1000), ("MUL_MAT_ID", 900), ("GET_ROWS", 30)])
def test_ggmls_own_tests_run_and_pass(operation, least):
    options = ["-b", "RUDAJIT", "-o", operation]
    run = run_tool("test-backend-ops", *options, environment={"GGML_BACKEND_PATH": str(BACKEND)})
    ((passed, ran),) = re.findall(r"(\d+)/(\d+) tests passed", run.output)
    assert int(passed) == int(ran) >= least


@pytest.mark.parametrize("mix", MIXES)
def test_perplexity_is_no_worse_and_a_warmed_cache_serves(mix):
    model = real_model(mix)
    ours = perplexity(model, 20, environment=warmed_backend(BUILD, model))
    own = perplexity(model, 20, environment={})
    assert ours != own, "ggml did the arithmetic"
    assert 0.985 < ours / own < 1.005


@pytest.mark.parametrize("load_mode", ["mmap", "none"])
@pytest.mark.parametrize("mix", MIXES)
def test_peak_memory(tmp_path, mix, load_mode):
    model = tmp_path / "model.gguf"
    write_random_model(model, mix)
    options = ["-p", 512, "-n", 4, "-r", 1, "--no-warmup", "--load-mode", load_mode]
    own, ours = (llama_bench(model, *options, environment=side) for side in ({}, warmed_backend(BUILD, model)))
    model.unlink()
    assert ours["peak memory, MB"] < 1.15 * own["peak memory, MB"]


def write_experts_model(path):
    """Two layers of 4 experts and an output layer of its own, with random weights and the real model's vocabulary."""
    random = np.random.default_rng(1)
    writer = gguf.GGUFWriter(path, "llama")
    fields = gguf.GGUFReader(real_model("Q4_K_M")).fields
    for name, field in fields.items():
        if name.startswith("tokenizer.ggml."):
            writer.add_key_value(name, field.contents(), *field.types)
    sizes = {"context_length": 512, "embedding_length": 256, "feed_forward_length": 256, "block_count": 2}
    for name, size in (sizes | {"attention.head_count": 4, "expert_count": 4, "expert_used_count": 2}).items():
        writer.add_uint32(f"llama.{name}", size)
    writer.add_layer_norm_rms_eps(1e-5)

    kind = gguf.GGMLQuantizationType.Q4_K
    tokens = len(fields["tokenizer.ggml.tokens"].data)
    rows = {"token_embd": [tokens], "output": [tokens]}
    writer.add_tensor("output_norm.weight", np.ones(256, np.float32))
    for layer in ("blk.0", "blk.1"):
        rows |= {f"{layer}.attn_{name}": [256] for name in ("q", "k", "v", "output")}
        rows |= {f"{layer}.ffn_{name}_exps": [4, 256] for name in ("gate", "up", "down")}
        writer.add_tensor(f"{layer}.ffn_gate_inp.weight", random.standard_normal((4, 256), np.float32) / 16)
        for name in ("attn_norm", "ffn_norm"):
            writer.add_tensor(f"{layer}.{name}.weight", np.ones(256, np.float32))
    for name, shape in rows.items():
        writer.add_tensor(f"{name}.weight", random.choice(tame_blocks(kind), shape), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def test_a_model_of_experts_gives_llama_cpps_logits(tmp_path):
    model, logits = tmp_path / "experts.gguf", tmp_path / "logits"
    write_experts_model(model)
    perplexity(model, 2, "--kl-divergence-base", logits, environment={})
    options = ["-m", model, "-c", 512, "--kl-divergence-base", logits, "--kl-divergence", "-ot", "_exps=RUDAJIT"]
    run = run_tool("llama-perplexity", *options, environment=warmed_backend(BUILD, model))
    # The median, since rounding sends a few tokens to other experts.
    (divergence,) = re.findall(r"Median +KLD: +([\d.]+)", run.output + run.log)
    assert 0 < float(divergence) < 1e-3

"""Loading GGUF files into modules, held to the models that llama.cpp's converter made the files from."""

import ast
import os
import pickle
import subprocess
import sys
from pathlib import Path

import gguf
import numpy as np
import pytest
import torch
import transformers
from converted_models import MODELS
from support import FULL, random_blocks, relative_error
from torch import nn

import rudajit as rj
import rudajit.torch as rt

pytestmark = pytest.mark.xdist_group("converted models")
HERE = Path(__file__).parent
TOKENS = torch.randint(96, (2, 40), generator=torch.Generator().manual_seed(1))


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    source = Path(os.environ.get("RUDAJIT_PEERS", "")) / "llama.cpp"
    if not source.exists():
        pytest.skip("RUDAJIT_PEERS holds no llama.cpp; scripts/peers.sh source fetches it")
    folder = tmp_path_factory.mktemp("models")
    subprocess.run([sys.executable, HERE / "converted_models.py", source, folder], check=True)
    return folder


def original(models, kind):
    return transformers.AutoModelForCausalLM.from_pretrained(models / kind).requires_grad_(False)


def error_against(model, reference):
    return relative_error(model(TOKENS).logits.detach(), reference(TOKENS).logits.double().numpy())


@pytest.mark.parametrize("kind", MODELS)
def test_a_converted_model_computes_what_it_did(models, kind):
    reference, model = original(models, kind), rt.from_gguf(models / f"{kind}.gguf")
    assert type(model) is type(reference)
    assert not any(parameter.dim() > 1 and parameter.numel() > 512 for parameter in model.parameters())
    assert error_against(model, reference) < 1e-4
    options = {"max_new_tokens": 3, "do_sample": False, "eos_token_id": None}
    assert torch.equal(model.generate(TOKENS, **options), reference.generate(TOKENS, **options))


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_loading_into_a_model_that_is_there(models, device):
    reference = original(models, "llama")
    with torch.device(device):
        model = transformers.AutoModelForCausalLM.from_config(reference.config)
    assert not rt.load_gguf(model, models / "llama.gguf")
    assert model.lm_head.packed is model.model.embed_tokens.packed
    assert error_against(model, reference) < 1e-4


def test_hybrid_layers_use_our_delta_rule_and_can_still_train(models):
    reference = original(models, "qwen3_5_text")
    model = pickle.loads(pickle.dumps(rt.from_gguf(models / "qwen3_5_text.gguf")))
    for each, calls in [(model, 1), (reference, 0)]:
        with torch.profiler.profile() as profile:
            each(TOKENS)
        assert sum(event.name == "rudajit::gated_delta_rule" for event in profile.events()) == calls
    embedded = reference.get_input_embeddings()(TOKENS).requires_grad_()
    ours, theirs = (
        torch.autograd.grad(each(inputs_embeds=embedded).logits.square().sum(), embedded)[0]
        for each in (model, reference)
    )
    assert relative_error(ours, theirs.double().numpy()) < 1e-4


@pytest.mark.parametrize("backend", ["eager", "inductor"])
def test_a_model_compiles_as_one_graph(models, backend):
    if backend == "inductor" and not FULL:
        pytest.skip("inductor takes a minute, and runs in make test-full")
    model = torch.compile(rt.from_gguf(models / "qwen3_next.gguf"), fullgraph=True, backend=backend)
    assert error_against(model, original(models, "qwen3_next")) < 1e-4


def test_a_file_of_another_model_is_named_and_changes_nothing(models):
    model = original(models, "qwen3")
    with pytest.raises(
        rt.LoadError, match=r"missing: model.layers.0.self_attn.q_norm.weight(.|\n)*unused: blk.0.attn_k.bias"
    ):
        rt.load_gguf(model, models / "qwen2.gguf")
    assert error_against(model, original(models, "qwen3")) == 0


def test_two_processes_get_the_result_of_one(models, tmp_path):
    path = models / "llama.gguf"
    expected = rt.from_gguf(path).generate(torch.tensor([[1, 2, 3]]), max_new_tokens=8, do_sample=False)
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    done = subprocess.run(
        [*launch, HERE.parents[1] / "examples/torch/split_rows.py", path],
        env=os.environ | {"RUDAJIT_CACHE_DIR": str(tmp_path), "CUDA_VISIBLE_DEVICES": "", "GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
        timeout=600,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    assert ast.literal_eval(done.stdout) == expected[0].tolist()


def write_gguf(path, tensors, architecture="test"):
    writer = gguf.GGUFWriter(path, architecture)
    for name, data in tensors.items():
        writer.add_tensor(name, data, raw_dtype=gguf.GGMLQuantizationType.Q8_0 if data.dtype == np.uint8 else None)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def test_any_module_whose_names_match(tmp_path):
    blocks, values = random_blocks("q8_0", (8, 64))
    ones = np.ones(8, np.float32)
    tensors = {"0.weight": blocks, "0.bias": ones * 3, "1.weight": ones * 2, "2.weight": ones, "extra": ones}
    path = write_gguf(tmp_path / "plain.gguf", tensors)
    model = nn.Sequential(nn.Linear(64, 8), nn.PReLU(8), nn.Linear(8, 2))
    with pytest.raises(rt.LoadError, match="does not fit the Sequential"):
        rt.load_gguf(model, path)
    assert type(model[0]) is nn.Linear

    report = rt.load_gguf(model, path, strict=False)
    assert report == rt.LoadReport(["2.bias"], ["2.weight is [2, 8], but [8] in the file"], ["extra"])
    assert (model[0].weight.format, type(model[2])) == ("q8_0", nn.Linear)
    sums = values.sum(axis=1) + 3
    assert relative_error(model[:2](torch.ones(1, 64))[0].detach(), np.where(sums < 0, 2 * sums, sums)) < 1e-5


def test_an_unknown_or_incomplete_model_is_refused(tmp_path):
    with pytest.raises(rj.Error, match="architecture is 'granite'; it must be one of llama"):
        rt.from_gguf(write_gguf(tmp_path / "a.gguf", {}, "granite"))
    with pytest.raises(rj.Error, match=r"lacks 'attention\.head_count', which a llama model needs"):
        rt.from_gguf(write_gguf(tmp_path / "b.gguf", {}, "llama"))

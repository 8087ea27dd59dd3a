"""rudajit.torch's custom operations and modules."""

import copy
import gc
import io

import numpy as np
import pytest
import torch
from support import FULL, random_weight, relative_error
from torch.fx.experimental.proxy_tensor import make_fx

import rudajit as rj
import rudajit.torch as rt
from rudajit.torch import _weight_operations

ops = torch.ops.rudajit
BACKEND = "inductor" if FULL else "aot_eager"


def normal(*shape, dtype=torch.float32, grad=False):
    return torch.randn(shape, dtype=dtype, generator=torch.Generator().manual_seed(sum(shape))).requires_grad_(grad)


def packed(name, shape):
    w, values = random_weight(name, shape)
    return rt.PackedWeight(w), torch.from_numpy(values)


def delta_inputs():
    return (
        normal(2, 5, 1, 16),
        normal(2, 5, 1, 16),
        normal(2, 5, 2, 16),
        -normal(2, 5, 2).abs(),
        normal(2, 5, 2).sigmoid(),
    )


def test_every_operation_passes_opcheck():
    matrix, stack, vector = (packed("q8_0", shape)[0].handle for shape in [(48, 64), (3, 48, 64), (64,)])
    x, picks, pool = normal(2, 64), torch.tensor([[0, 2], [1, 1]]), normal(3, 2, 16, 16)
    samples = {
        "matmul": (normal(2, 64, grad=True), matrix, 48, normal(48, grad=True), "exact", None, []),
        "matmul_back": (normal(2, 48, grad=True), matrix, 64),
        "matmul_selected": (x[:, None], stack, 48, picks, "exact", None, []),
        "gather": (picks, matrix, 64, torch.float32),
        "dequantize": (matrix, [48, 64], torch.bfloat16, torch.device("cpu")),
        "add": (x, vector),
        "multiply": (x.T.contiguous().T, vector),
        "gated_delta_rule": (*delta_inputs(), None, None, None, None, True, "grouped", None, [1, 4]),
        "gated_delta_rule_in_pool": (*delta_inputs(), None, pool, picks[0], None, True, "grouped", None),
        "matrix_exp": (normal(2, 3, 3, grad=True),),
        "flip": (x, [0]),
        "scan": (x, "sum", -1, False, 2.0),
        "run_length_encode": (picks.flatten(), None, False),
    }
    assert set(samples) == {
        name.partition("::")[2] for name in torch._C._dispatch_get_all_op_names() if name.startswith("rudajit::")
    }
    for name, arguments in samples.items():
        assert set(torch.library.opcheck(getattr(ops, name), arguments).values()) == {"SUCCESS"}


def test_all_compile_as_one_graph():
    (matrix, _), (stack, _), (vector, _) = (packed("q8_0", shape) for shape in [(64, 64), (3, 48, 64), (64,)])
    linear, embedding, experts = rt.Linear(matrix, vector.weight), rt.Embedding(matrix), rt.Experts(stack)

    def everything(picks, pool, *delta):
        x = rt.multiply(rt.add(linear(embedding(picks)), vector), vector) + rt.dequantize(vector)
        out, _ = rt.gated_delta_rule(*delta, initial_state=pool, state_indices=picks[0], normalize_qk=True)
        square = rt.matrix_exp(rt.scan(rt.flip(delta[0][0, :3, 0, :3], 0)))
        return experts(x, picks), out, square, rt.run_length_encode(picks.flatten())[2]

    picks, pools = torch.tensor([[0, 2], [1, 1]]), [normal(3, 2, 16, 16) for _ in range(2)]
    compiled = torch.compile(everything, fullgraph=True, backend=BACKEND)
    torch.testing.assert_close(compiled(picks, pools[0], *delta_inputs()), everything(picks, pools[1], *delta_inputs()))
    assert torch.equal(*pools)
    assert not torch.equal(pools[0], normal(3, 2, 16, 16))


@pytest.mark.parametrize("compiled", [False, True])
def test_the_gradient_of_matmul_goes_by_strips(monkeypatch, compiled):
    monkeypatch.setattr(_weight_operations, "_STRIP_VALUES", 32 * 64)
    w, values = packed("q8_0", (75, 64))
    x, bias, weights = normal(2, 3, 64, grad=True), normal(75, grad=True), normal(2, 3, 75)
    product = torch.compile(rt.matmul, fullgraph=True, backend=BACKEND) if compiled else rt.matmul
    result = product(x, w, bias=bias)
    del w
    gc.collect()
    result.backward(weights)
    assert relative_error(x.grad, (weights.double() @ values).numpy()) < 1e-5
    torch.testing.assert_close(bias.grad, weights.sum((0, 1)))


def test_lora_learns_over_a_frozen_weight():
    w, values = packed("q8_0", (32, 64))
    frozen, scale = rt.Linear(w), values.std().item() * 8
    down, up = normal(64, 2).div(8).requires_grad_(), torch.zeros(2, 64, requires_grad=True)
    x = normal(128, 64)
    wanted = ((x + x @ normal(64, 1) @ normal(1, 64) / 64).double() @ values.T).float()
    optimizer = torch.optim.Adam([down, up], lr=0.02)
    losses = []
    for _ in range(150):
        optimizer.zero_grad()
        losses.append(((frozen(x + x @ down @ up) - wanted) / scale).square().mean())
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < losses[0] / 100


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
def test_the_gradient_of_matrix_exp(dtype):
    a = normal(2, 3, 3, dtype=dtype, grad=True)
    assert torch.autograd.gradcheck(rt.matrix_exp, a, fast_mode=True)
    weights = normal(2, 3, 3, dtype=dtype) * 1e12
    (ours,), (theirs,) = (
        torch.autograd.grad(exp(a), a, weights / size) for exp, size in [(rt.matrix_exp, 1), (torch.matrix_exp, 1e12)]
    )
    torch.testing.assert_close(ours / 1e12, theirs)


def test_the_others_say_that_they_have_no_gradient():
    x = normal(2, 64, grad=True)
    w, _ = packed("q8_0", (48, 64))
    for name, result in [("scan", rt.scan(x)), ("flip", rt.flip(x, 0)), ("matmul", rt.matmul(x, w, epilogue="y * 2"))]:
        with pytest.raises(NotImplementedError, match=f"rudajit.torch.{name} has no gradient"):
            result.sum().backward()
    q, *others = delta_inputs()
    with pytest.raises(NotImplementedError, match="gated_delta_rule has no gradient"):
        rt.gated_delta_rule(
            q.requires_grad_(), *others, initial_state=normal(3, 2, 16, 16), state_indices=torch.tensor([0, 1])
        )


def test_a_tangent_is_refused_and_not_dropped():
    a = normal(3, 3)
    with pytest.raises(NotImplementedError, match="matrix_exp has no forward-mode derivative"):
        torch.func.jvp(rt.matrix_exp, (a,), (a,))
    with torch.autograd.forward_ad.dual_level():
        torch.testing.assert_close(rt.matrix_exp(a), torch.matrix_exp(a))


@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_whatever_watches_operations_sees_them():
    x = normal(3, 4)
    assert ops.flip.default in [node.target for node in make_fx(lambda x: rt.flip(x, 0))(x).graph.nodes]
    with torch.profiler.profile() as profile:
        rt.flip(x, 0)
    assert "rudajit::flip" in [event.name for event in profile.events()]
    assert rt.flip(x.to("meta"), 0).is_meta
    assert torch.equal(torch.vmap(lambda row: rt.flip(row, 0))(x), x.flip(1))

    class Marked(torch.Tensor):
        pass

    assert type(rt.flip(x.as_subclass(Marked), 0)) is Marked
    w, _ = packed("q8_0", (48, 64))
    assert rt.matmul(normal(64), w, epilogue="y * 2", operands=[normal(48, grad=True)]).requires_grad


def tied_pair(seed, name="q8_0"):
    w, values = random_weight(name, (48, 64), seed=seed)
    table = rt.PackedWeight(w)
    return torch.nn.Sequential(rt.Embedding(table), rt.Linear(table, torch.full((48,), float(seed)))), values


def test_modules_survive_a_state_dict_a_pickle_and_a_copy():
    (model, values), (other, _) = tied_pair(1), tied_pair(2, "q4_0")
    file = io.BytesIO()
    torch.save(model.state_dict(), file)
    file.seek(0)
    other.load_state_dict(torch.load(file, weights_only=True))
    file = io.BytesIO()
    torch.save(model, file)
    file.seek(0)
    for restored in (other, torch.load(file, weights_only=False), copy.deepcopy(model)):
        assert restored[0].packed is restored[1].packed
        assert relative_error(restored(torch.tensor([5, 7])), values[[5, 7]] @ values.T + 1) < 1e-5

    with pytest.raises(RuntimeError, match=r"weight: the blocks have shape \(48, 68\), but the weight has \(24, 128\)"):
        rt.Embedding(random_weight("q8_0", (24, 128))[0]).load_state_dict(model[0].state_dict())
    assert model.load_state_dict({}, strict=False).missing_keys[:2] == ["0.weight", "0.weight_format"]


def test_modules_follow_to():
    model, values = tied_pair(1)
    result = model.to(torch.bfloat16)(torch.tensor([5]))
    assert result.dtype == torch.bfloat16
    assert relative_error(result, values[[5]] @ values.T + 1) < 1e-2


def test_modules_move_to_a_gpu_and_back(gpu):
    model, values = tied_pair(1)
    for device in ("cuda:0", "cpu"):
        assert model.to(device)[0].weight.device == device
        assert relative_error(model(torch.tensor([5], device=device)), values[[5]] @ values.T + 1) < 1e-5


def test_a_weight_goes_with_its_last_user():
    gc.collect()
    before = len(_weight_operations._weights)
    result = rt.matmul(normal(64, grad=True), rj.Weight(np.zeros(256, np.uint8), "f32", (1, 64)))
    assert len(_weight_operations._weights) == before + 1
    del result
    assert len(_weight_operations._weights) == before

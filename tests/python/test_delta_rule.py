"""The gated delta rule from Python, against the PyTorch implementation in transformers."""

import inspect

import ml_dtypes
import numpy as np
import pytest
import torch
from support import relative_error, to_numpy

import rudajit as rj

SIZE = 32


def inputs(tokens, batch=1, dtype=np.float32, key_heads=1, heads=2):
    random = np.random.default_rng(tokens)
    q, k = random.standard_normal((2, batch, tokens, key_heads, SIZE)).astype(dtype)
    v = random.standard_normal((batch, tokens, heads, SIZE)).astype(dtype)
    g = -0.1 * random.random((batch, tokens, heads), np.float32)
    return q, k, v, g, random.random((batch, tokens, heads)).astype(dtype)


def states(rows, heads=2):
    return np.random.default_rng(0).standard_normal((rows, heads, SIZE, SIZE), np.float32)


def by_transformers(arrays, state=None, kind="chunk", tiled=False):
    qwen = pytest.importorskip("transformers.models.qwen3_next.modeling_qwen3_next")
    q, k, v, g, beta = (torch.from_numpy(each.astype(np.float32)) for each in arrays)
    group = v.shape[2] // q.shape[2]
    q, k = (x.repeat(1, 1, group, 1) if tiled else x.repeat_interleave(group, 2) for x in (q, k))
    # Unwrapped, it never hands over to flash-linear-attention.
    rule = inspect.unwrap(getattr(qwen, f"torch_{kind}_gated_delta_rule"))
    initial = None if state is None else torch.from_numpy(state.copy())
    results = rule(q, k, v, g, beta, initial_state=initial, output_final_state=True, use_qk_l2norm_in_kernel=True)
    return [each.double().numpy() for each in results]


def span(arrays, first, end):
    return [each[:, first:end] for each in arrays]


@pytest.mark.parametrize(
    ("dtype", "tokens", "kind", "head_map"),
    [
        (np.float32, 70, "chunk", "grouped"),
        (np.float32, 1, "recurrent", "tiled"),
        (ml_dtypes.bfloat16, 130, "chunk", "tiled"),
        (ml_dtypes.bfloat16, 3, "recurrent", "grouped"),
    ],
)
def test_it_agrees_with_transformers(device, dtype, tokens, kind, head_map):
    arrays, initial = inputs(tokens, 2, dtype, key_heads=2, heads=4), states(2, 4)
    out, state = rj.gated_delta_rule(
        *map(device.array, arrays), initial_state=device.array(initial), normalize_qk=True, head_map=head_map
    )
    expected_out, expected_state = by_transformers(arrays, initial, kind, head_map == "tiled")
    bound = 1e-4 if dtype == np.float32 else 1e-2
    assert (to_numpy(out).dtype, to_numpy(state).dtype) == (dtype, np.float32)
    assert relative_error(out, expected_out) <= bound
    assert relative_error(state, expected_state) <= bound


def test_slices_of_a_fused_projection_in_pytorch(device):
    arrays = inputs(40)
    fused = torch.from_numpy(np.concatenate(arrays[:3], 2).transpose(0, 2, 1, 3).copy())
    gates = [torch.from_numpy(each) for each in arrays[3:]]
    if device.is_gpu:
        fused, gates = fused.to(device.name), [each.to(device.name) for each in gates]
    q, k, v = fused.transpose(1, 2).split([1, 1, 2], 2)
    out, state = rj.gated_delta_rule(q, k, v, *gates, scale=2 * SIZE**-0.5, normalize_qk=True)
    assert isinstance(out, torch.Tensor) and isinstance(state, torch.Tensor)
    assert relative_error(out, 2 * by_transformers(arrays)[0]) <= 1e-4


def test_packed_sequences_update_a_pool_in_place(device):
    arrays, before = inputs(71), states(5)
    offsets, indices = [0, 3, 3, 70, 71], [4, 1, 0, -1]
    pool = device.array(before.copy())
    out, state = rj.gated_delta_rule(
        *map(device.array, arrays),
        initial_state=pool,
        state_indices=device.array(np.array(indices)),
        cu_seqlens=device.array(np.array(offsets, np.int32)),
        normalize_qk=True,
    )
    assert state is pool
    for first, end, row in [(0, 3, 4), (3, 70, 0)]:
        expected_out, expected_state = by_transformers(span(arrays, first, end), before[[row]])
        assert relative_error(out[:, first:end], expected_out) <= 1e-4
        assert relative_error(pool[row], expected_state[0]) <= 1e-4
    assert np.array_equal(to_numpy(pool)[1:4], before[1:4])
    assert not to_numpy(out)[:, 70].any()


def test_rolling_back_draft_tokens(device):
    arrays, before = inputs(40), states(1)
    initial = device.array(before.copy())
    given = device.array(np.empty((1, 3, 2, SIZE, SIZE), np.float32))
    _, state = rj.gated_delta_rule(
        *map(device.array, arrays),
        initial_state=initial,
        normalize_qk=True,
        states_after=np.array([37, 0, 99]),
        out=(None, given),
    )
    assert state is given
    assert relative_error(state[:, 0], by_transformers(span(arrays, 0, 37), before)[1]) <= 1e-4
    assert relative_error(state[:, 2], by_transformers(arrays, before)[1]) <= 1e-4
    assert np.array_equal(to_numpy(state)[:, 1], before)
    assert np.array_equal(to_numpy(initial), before)


def test_a_bad_index_raises_or_sets_the_status(device):
    arrays, before = [device.array(each) for each in inputs(1, 2)], states(2)
    pool, indices = device.array(before.copy()), device.array(np.array([2, 0]))
    with pytest.raises(IndexError):
        rj.gated_delta_rule(*arrays, initial_state=pool, state_indices=indices)
        rj.synchronize()
    status = device.array(np.zeros(1, np.int32))
    out, _ = rj.gated_delta_rule(*arrays, initial_state=pool, state_indices=indices, status=status)
    assert to_numpy(status)[0] == 1
    assert np.isnan(to_numpy(out)[0]).all() and np.isfinite(to_numpy(out)[1]).all()
    assert np.array_equal(to_numpy(pool)[1], before[1])


def test_no_tokens_and_no_sequences(device):
    before = states(1)
    out, state = rj.gated_delta_rule(*map(device.array, inputs(0)), initial_state=device.array(before))
    assert out.shape == (1, 0, 2, SIZE) and np.array_equal(to_numpy(state), before)
    out, state = rj.gated_delta_rule(*map(device.array, inputs(3, batch=0)))
    assert out.shape == (0, 3, 2, SIZE) and state.shape == (0, 2, SIZE, SIZE)


def test_a_cuda_graph_follows_the_indices(gpu):
    arrays, before = inputs(1), states(3)
    on_gpu, pool = [gpu.array(each) for each in arrays], gpu.array(before)
    indices = torch.tensor([-1], device=gpu.name)
    rj.gated_delta_rule(*on_gpu, initial_state=pool, state_indices=indices, normalize_qk=True)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        rj.gated_delta_rule(*on_gpu, initial_state=pool, state_indices=indices, normalize_qk=True)
    indices.fill_(2)
    graph.replay()
    assert relative_error(pool[2:], by_transformers(arrays, before[2:])[1]) <= 1e-4
    assert np.array_equal(to_numpy(pool)[:2], before[:2])


def test_wrong_arguments_are_named():
    q, k, v, g, beta = inputs(2)
    frozen = states(1)
    frozen.flags.writeable = False
    for error, message, changes in [
        (ValueError, r"q has shape \[2, 1, 32\]", {"q": q[0]}),
        (ValueError, "K from 1 to 256", {"q": np.zeros((1, 2, 1, 300), np.float32)}),
        (TypeError, "states_after is 2, of type int; it must be a list", {"states_after": 2}),
        (TypeError, r"states_after is \[1.5\]", {"states_after": [1.5]}),
        (TypeError, "q is float64", {"q": q.astype(np.float64)}),
        (TypeError, "initial_state is float64", {"initial_state": np.zeros((1, 2, SIZE, SIZE))}),
        (ValueError, r"g has shape \[1, 2, 1\]", {"g": g[..., :1]}),
        (ValueError, "grouped or tiled", {"head_map": "mixed"}),
        (ValueError, "chunk is 0", {"chunk": 0}),
        (ValueError, "states_after holds -1", {"states_after": [-1]}),
        (ValueError, "cu_seqlens has shape", {"cu_seqlens": np.zeros(0, np.int32)}),
        (ValueError, "needs an initial_state", {"state_indices": np.array([0])}),
        (ValueError, "initial_state", {"initial_state": frozen, "state_indices": np.array([0])}),
        (ValueError, r"\(out, state\)", {"out": (v,)}),
    ]:
        with pytest.raises(error, match=message):
            rj.gated_delta_rule(**{"q": q, "k": k, "v": v, "g": g, "beta": beta} | changes)

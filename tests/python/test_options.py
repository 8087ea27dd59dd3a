"""Arguments that are no arrays."""

import numpy as np
import pytest

import rudajit as rj

X = np.array([1, 2, 3], np.float32)
BLOCKS = X.view(np.uint8)


@pytest.mark.parametrize("flag", [True, 1, np.True_, np.int64(1), False, 0, np.False_])
def test_a_flag_may_be_a_number_or_numpys(flag):
    assert rj.scan(X, exclusive=flag).tolist() == ([0, 1, 3] if flag else [1, 3, 6])


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("exclusive is 'no', of type str; it must be True or False", lambda: rj.scan(X, exclusive="no")),
        ("nontrivial is 2, of type int; it must be True or False", lambda: rj.run_length_encode(X, nontrivial=2)),
        ("op is <built-in function max>, .* a str", lambda: rj.scan(X, max)),
        ("op is .* a str of valid Unicode", lambda: rj.scan(X, "\udc80")),
        ("equal is b'a == b', of type bytes; .*, or None", lambda: rj.run_length_encode(X, b"a == b")),
        ("precision is 8", lambda: rj.matmul(X, rj.Weight(BLOCKS, "f32", (1, 3)), 8)),
        ("format is 0", lambda: rj.Weight(BLOCKS, 0, (3,))),
        (r"shape is \(3.0,\), .* a list of 64-bit ints", lambda: rj.Weight(BLOCKS, "f32", (3.0,))),
        ("count is 1099511627776, .* an int that fits 32 bits", lambda: rj.set_cpu_threads(1 << 40)),
        ("stream is -1, .* 64 unsigned bits", lambda: rj.synchronize(stream=-1)),
        ("path is 3, .* a path", lambda: rj.set_cache_dir(3)),
        ("source is b''", lambda: rj.Kernel(b"")),
        ("scale is '1', .* a number", lambda: rj.gated_delta_rule(X, X, X, X, X, scale="1")),
    ],
)
def test_a_wrong_one_is_named(message, call):
    with pytest.raises(TypeError, match=message):
        call()

"""Weight and open_gguf."""

import copy
import pickle

import gguf
import numpy as np
import pytest
import torch
from support import DATA, random_blocks, random_weight, to_numpy

import rudajit as rj


def test_a_weight_from_any_kind_of_bytes():
    blocks, values = random_blocks("q4_k", (5, 256))
    for given in (blocks, blocks.tobytes(), memoryview(blocks), np.asfortranarray(blocks), torch.from_numpy(blocks)):
        w = rj.Weight(given, "q4_k", [5, 256])
        assert (w.format, w.shape, w.device, w.big_endian, len(w)) == ("q4_k", (5, 256), "cpu", False, 5)
        assert np.allclose(rj.dequantize(w), values, atol=1e-4)
    assert repr(w) == "Weight('q4_k', shape=(5, 256), device='cpu')"


def test_blocks_slices_and_copies(device):
    blocks, _ = random_blocks("q4_k", (3, 40, 256))
    w = rj.Weight(blocks, "q4_k", (3, 40, 256), device=device.name)
    assert w.nbytes >= blocks.nbytes
    for part, expected in [
        (w, blocks),
        (w[1:], blocks[1:]),
        (w[-1][3:-2], blocks[-1][3:-2]),
        (w[0][16:99], blocks[0][16:99]),
        (w[2:1], blocks[2:1]),
        (copy.deepcopy(w), blocks),
        (pickle.loads(pickle.dumps(w)), blocks),
    ]:
        assert np.array_equal(to_numpy(part.blocks()), expected)
    with pytest.raises(IndexError):
        w[-4]
    with pytest.raises(ValueError, match="step 2"):
        w[::2]


def test_a_weight_moves_between_devices():
    w, values = random_weight("q4_k", (32, 256))
    moved = w.to("sim")
    assert moved.device == "sim:sm_90"
    assert np.allclose(rj.dequantize(moved.to(torch.device("cpu"))), values, atol=1e-4)


def test_bad_weights_are_refused():
    with pytest.raises(ValueError, match="blocks has 3 bytes"):
        rj.Weight(b"abc", "q4_k", (1, 256))
    with pytest.raises(TypeError, match="blocks is float32; it must be uint8"):
        rj.Weight(np.zeros(32, np.float32), "f32", (32,))
    with pytest.raises(ValueError, match='format is "q9"'):
        rj.Weight(b"", "q9", (0, 32))
    with pytest.raises(rj.Error, match=r"GPU|driver"):
        rj.Weight(b"", "f32", (0, 32), device="cuda:63")


def test_a_model_is_a_lazy_mapping(tmp_path):
    writer = gguf.GGUFWriter(tmp_path / "ü.gguf", "test")
    writer.add_uint32("count", 7)
    writer.add_bool("flag", True)
    writer.add_float32("real", 0.5)
    writer.add_array("tokens", ["a", "é", b"\xff"])
    blocks, values = random_blocks("q8_0", (4, 64))
    writer.add_tensor("known", blocks, raw_dtype=gguf.GGMLQuantizationType.Q8_0)
    writer.add_tensor("integers", np.arange(4, dtype=np.int32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

    before = rj.stats()
    model = rj.open_gguf(tmp_path / "ü.gguf")
    assert list(model) == ["known", "integers"]
    assert "known" in model
    assert model.get("absent") is None
    assert model.tensors["known"] == rj.TensorInfo("q8_0", (4, 64), 8, False)
    assert model.tensors["integers"].format is None
    assert model.metadata == {
        "general.architecture": "test",
        "count": 7,
        "flag": True,
        "real": 0.5,
        "tokens": ["a", "é", "\udcff"],
    }
    assert rj.stats() == before
    w = model["known"]
    with pytest.raises(rj.Error, match="integers"):
        model["integers"]
    del model
    assert np.array_equal(rj.dequantize(w), values)


def test_both_byte_orders():
    values = {tensor.name: tensor.data for tensor in gguf.GGUFReader(DATA / "formats-values.gguf").tensors}
    w = rj.open_gguf(DATA / "formats-be.gguf")["q8_0"]
    assert w.big_endian
    assert np.array_equal(rj.dequantize(w), values["q8_0"])


def test_a_bad_file_is_named(tmp_path):
    with pytest.raises(rj.Error, match=r"absent.*No such file"):
        rj.open_gguf(tmp_path / "absent\udcff.gguf")

#!/usr/bin/env python3
"""Writes tests/data/formats-*.gguf: random blocks of every format, and their values by an independent decoder.

The decoder is the `gguf` package of the llama.cpp source that `scripts/peers.sh source` fetches:

    PYTHONPATH=~/.cache/rudajit-peers/llama.cpp/gguf-py python3 scripts/make_format_fixture.py
"""

from pathlib import Path

import gguf
import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
SHAPE = (2, 512)
FOLDER = Path(__file__).resolve().parent.parent / "tests" / "data"

# Each format's fields of more than one byte, as (offset, bytes each, count). A big-endian file reverses them.
WIDE_FIELDS: dict[str, list[tuple[int, int, int]]] = {
    "f32": [(0, 4, 1)],
    **{name: [(0, 2, 1)] for name in ("f16", "bf16", "q1_0", "q2_0", "q4_0", "q5_0", "q8_0")},
    **{name: [(0, 2, 1)] for name in ("iq2_s", "iq3_xxs", "iq3_s", "iq4_nl")},
    **{name: [(0, 2, 2)] for name in ("q4_1", "q5_1", "q8_1", "q4_k", "q5_k", "iq4_xs")},
    **{name: [(0, 2, 33)] for name in ("iq2_xxs", "iq2_xs")},
    **{name: [] for name in ("iq1_m", "mxfp4", "nvfp4")},
    "q2_k": [(80, 2, 2)],
    "q3_k": [(108, 2, 1)],
    "q6_k": [(208, 2, 1)],
    "q8_k": [(0, 4, 1), (260, 2, 16)],
    "iq1_s": [(0, 2, 1), (34, 2, 8)],
    "tq1_0": [(52, 2, 1)],
    "tq2_0": [(64, 2, 1)],
}


def decode(name: str, blocks: Bytes) -> NDArray[np.float32]:
    """The package has no decoder for q8_1 and q8_k, which are a scale and, from byte 4 on, signed bytes."""
    if name == "q8_1":
        return blocks[:, :2].view("<f2").astype(np.float32) * blocks[:, 4:].view(np.int8).astype(np.float32)
    if name == "q8_k":
        return blocks[:, :4].view("<f4").astype(np.float32) * blocks[:, 4:260].view(np.int8).astype(np.float32)
    return np.asarray(gguf.dequantize(blocks, gguf.GGMLQuantizationType[name.upper()]), np.float32)


def random_blocks(name: str, random: np.random.Generator) -> Bytes:
    block_values, block_bytes = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[name.upper()]]
    count = SHAPE[0] * SHAPE[1] // block_values
    candidates = random.integers(0, 256, (32 * count, block_bytes), np.uint8)
    if name == "nvfp4":
        candidates[:, :4] &= 0x7F  # its scales are unsigned
    with np.errstate(all="ignore"):
        largest = np.abs(decode(name, candidates)).max(axis=1)
    return np.compress((largest > 1e-6) & (largest < 1e6), candidates, axis=0)[:count]


def to_big_endian(name: str, blocks: Bytes) -> Bytes:
    swapped = blocks.copy()
    for offset, size, count in WIDE_FIELDS[name]:
        for start in range(offset, offset + size * count, size):
            swapped[:, start : start + size] = blocks[:, start : start + size][:, ::-1]
    return swapped


def main() -> None:
    # The package lists q8_1 as 40 bytes.
    gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType.Q8_1] = (32, 36)
    random = np.random.default_rng(1)
    little = gguf.GGUFWriter(FOLDER / "formats-le.gguf", "test")
    big = gguf.GGUFWriter(FOLDER / "formats-be.gguf", "test", endianess=gguf.GGUFEndian.BIG)
    values = gguf.GGUFWriter(FOLDER / "formats-values.gguf", "test")
    for name in WIDE_FIELDS:
        blocks = random_blocks(name, random)
        kind = gguf.GGMLQuantizationType[name.upper()]
        little.add_tensor(name, blocks.reshape(SHAPE[0], -1), raw_dtype=kind)
        big.add_tensor(name, to_big_endian(name, blocks).reshape(SHAPE[0], -1), raw_dtype=kind)
        values.add_tensor(name, decode(name, blocks).reshape(SHAPE))
    for writer in (little, big, values):
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()


if __name__ == "__main__":
    main()

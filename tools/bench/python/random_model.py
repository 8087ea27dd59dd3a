"""Writes a model with the shapes of Llama 3.2 1B, random weights and no vocabulary, to take speeds on."""

import argparse
import math
from functools import cache
from pathlib import Path

import gguf
import numpy as np
from numpy.typing import NDArray

WIDTH, FEED_FORWARD, LAYERS, HEADS, KEY_HEADS, VOCABULARY = 2048, 8192, 16, 32, 8, 128256
# The usual format; that of the embedding; and that of attn_v and ffn_down in every other layer.
MIXES = {
    "Q4_K_M": ("Q4_K", "Q6_K", "Q6_K"),
    "IQ3_S": ("IQ3_S", "Q6_K", "IQ3_S"),
    "IQ2_XS": ("IQ2_XS", "Q5_K", "IQ2_XS"),
}

random = np.random.default_rng(1)


@cache
def tame_blocks(kind: gguf.GGMLQuantizationType) -> NDArray[np.uint8]:
    """Random blocks whose values are of the size that trained weights have."""
    blocks = random.integers(0, 256, (1 << 16, gguf.GGML_QUANT_SIZES[kind][1]), np.uint8)
    with np.errstate(all="ignore"):
        largest = np.abs(gguf.dequantize(blocks, kind)).max(axis=1)
    return blocks[(largest > 0.01) & (largest < 0.2)]


def write_random_model(path: Path, mix: str) -> None:
    usual, embedding, better = (gguf.GGMLQuantizationType[name] for name in MIXES[mix])
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_name("random")
    writer.add_context_length(8192)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(FEED_FORWARD)
    writer.add_block_count(LAYERS)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(KEY_HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_vocab_size(VOCABULARY)
    writer.add_tokenizer_model("none")

    def add(name: str, kind: gguf.GGMLQuantizationType, *shape: int) -> None:
        pool = tame_blocks(kind)
        blocks = pool[random.integers(len(pool), size=math.prod(shape) // gguf.GGML_QUANT_SIZES[kind][0])]
        writer.add_tensor(f"{name}.weight", blocks.reshape(shape[0], -1), raw_dtype=kind)

    add("token_embd", embedding, VOCABULARY, WIDTH)
    writer.add_tensor("output_norm.weight", np.ones(WIDTH, np.float32))
    for layer in range(LAYERS):
        for name in ("attn_norm", "ffn_norm"):
            writer.add_tensor(f"blk.{layer}.{name}.weight", np.ones(WIDTH, np.float32))
        keys = WIDTH // HEADS * KEY_HEADS
        for name, rows in {
            "attn_q": WIDTH,
            "attn_k": keys,
            "attn_output": WIDTH,
            "ffn_gate": FEED_FORWARD,
            "ffn_up": FEED_FORWARD,
        }.items():
            add(f"blk.{layer}.{name}", usual, rows, WIDTH)
        add(f"blk.{layer}.attn_v", better if layer % 2 else usual, keys, WIDTH)
        add(f"blk.{layer}.ffn_down", better if layer % 2 else usual, WIDTH, FEED_FORWARD)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mix", choices=MIXES)
    parser.add_argument("path", type=Path)
    options = parser.parse_args()
    write_random_model(options.path, options.mix)

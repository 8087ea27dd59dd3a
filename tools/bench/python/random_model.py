"""Writes a model with the shapes of Llama 3.2 1B, random weights and no vocabulary, to take speeds on."""

import argparse
import itertools
import math
from functools import cache
from pathlib import Path
from string import ascii_letters
from typing import NamedTuple

import gguf
import numpy as np
from numpy.typing import NDArray


class Shape(NamedTuple):
    width: int
    feed_forward: int
    layers: int
    heads: int
    key_heads: int
    vocabulary: int


LLAMA_1B = Shape(width=2048, feed_forward=8192, layers=16, heads=32, key_heads=8, vocabulary=128256)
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


def add_tokenizer(writer: gguf.GGUFWriter, size: int) -> None:
    """Byte-pair tokens of about the usual length, with a merge for each."""
    stems = ["Ġ" + "".join(letters) for count in range(4) for letters in itertools.product("etaoins", repeat=count)]
    longer = (
        stem + "".join(letters) for letters in itertools.product(ascii_letters, repeat=2) for stem in stems[-343:]
    )
    tokens = list(itertools.islice(itertools.chain("Ċ", ascii_letters, stems, longer), size))
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("llama-bpe")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.NORMAL] * size)
    writer.add_token_merges([f"{token[:-1]} {token[-1]}" for token in tokens if len(token) > 1])


def write_random_model(path: Path, mix: str, sizes: Shape = LLAMA_1B, *, tokenizer: bool = False) -> None:
    usual, embedding, better = (gguf.GGMLQuantizationType[name] for name in MIXES[mix])
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_name("random")
    writer.add_context_length(8192)
    writer.add_embedding_length(sizes.width)
    writer.add_feed_forward_length(sizes.feed_forward)
    writer.add_block_count(sizes.layers)
    writer.add_head_count(sizes.heads)
    writer.add_head_count_kv(sizes.key_heads)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_vocab_size(sizes.vocabulary)
    if tokenizer:
        add_tokenizer(writer, sizes.vocabulary)
    else:
        writer.add_tokenizer_model("none")

    def add(name: str, kind: gguf.GGMLQuantizationType, *shape: int) -> None:
        pool = tame_blocks(kind)
        blocks = pool[random.integers(len(pool), size=math.prod(shape) // gguf.GGML_QUANT_SIZES[kind][0])]
        writer.add_tensor(f"{name}.weight", blocks.reshape(shape[0], -1), raw_dtype=kind)

    add("token_embd", embedding, sizes.vocabulary, sizes.width)
    writer.add_tensor("output_norm.weight", np.ones(sizes.width, np.float32))
    for layer in range(sizes.layers):
        for name in ("attn_norm", "ffn_norm"):
            writer.add_tensor(f"blk.{layer}.{name}.weight", np.ones(sizes.width, np.float32))
        keys = sizes.width // sizes.heads * sizes.key_heads
        for name, rows in {
            "attn_q": sizes.width,
            "attn_k": keys,
            "attn_output": sizes.width,
            "ffn_gate": sizes.feed_forward,
            "ffn_up": sizes.feed_forward,
        }.items():
            add(f"blk.{layer}.{name}", usual, rows, sizes.width)
        add(f"blk.{layer}.attn_v", better if layer % 2 else usual, keys, sizes.width)
        add(f"blk.{layer}.ffn_down", better if layer % 2 else usual, sizes.width, sizes.feed_forward)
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

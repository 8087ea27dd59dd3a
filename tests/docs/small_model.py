"""The model.gguf of the docs: one layer of a llama, with random weights and a vocabulary of bytes."""

import gguf
import numpy as np
from random_model import tame_blocks
from tokenizers.pre_tokenizers import ByteLevel

WIDTH = 256


def write_small_model(path):
    writer = gguf.GGUFWriter(path, "llama")
    sizes = {"context_length": 512, "embedding_length": WIDTH, "feed_forward_length": WIDTH, "block_count": 1}
    for name, size in (sizes | {"attention.head_count": 4}).items():
        writer.add_uint32(f"llama.{name}", size)
    writer.add_layer_norm_rms_eps(1e-5)

    tokens = [*sorted(ByteLevel.alphabet()), "on", "<|endoftext|>"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.NORMAL] * (len(tokens) - 1) + [gguf.TokenType.CONTROL])
    writer.add_token_merges(["o n"])
    writer.add_bos_token_id(len(tokens) - 1)
    writer.add_eos_token_id(len(tokens) - 1)

    random, kind = np.random.default_rng(1), gguf.GGMLQuantizationType.Q4_K
    matrices = ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"]
    for name, rows in ({"token_embd": len(tokens)} | {f"blk.0.{name}": WIDTH for name in matrices}).items():
        writer.add_tensor(f"{name}.weight", random.choice(tame_blocks(kind), rows), raw_dtype=kind)
    for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
        writer.add_tensor(f"{name}.weight", np.ones(WIDTH, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

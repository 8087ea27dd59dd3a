"""Writes small random `transformers` models, and has llama.cpp's own converter make GGUF files of them.

Usage: converted_models.py LLAMA_CPP FOLDER. It runs apart from the tests, as the converter brings its own `gguf`.
"""

import sys
from pathlib import Path

import torch
import transformers

DENSE = {
    "vocab_size": 96,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 32,
    "max_position_embeddings": 256,
}
MIXTURE = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
SHARED = {**MIXTURE, "shared_expert_intermediate_size": 64}
HYBRID = {
    "layer_types": ["linear_attention", "full_attention"],
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 16,
}
LLAMA3 = {
    "rope_type": "llama3",
    "rope_theta": 100.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}
YARN = {"rope_type": "yarn", "rope_theta": 100.0, "factor": 4.0, "original_max_position_embeddings": 64}
SECTIONS = {"rope_type": "default", "rope_theta": 100.0, "partial_rotary_factor": 0.25, "mrope_section": [2, 1, 1]}
MODELS = {
    "llama": {"tie_word_embeddings": True, "attention_bias": True, "rope_parameters": LLAMA3},
    "mixtral": {"num_local_experts": 4, "num_experts_per_tok": 2},
    "qwen2": {"head_dim": 16, "rope_parameters": YARN},
    "qwen2_moe": {**SHARED, "head_dim": 16},
    "qwen3": {},
    "qwen3_moe": {**MIXTURE, "norm_topk_prob": True},
    "qwen3_next": {**SHARED, **HYBRID},
    "qwen3_5_text": {**HYBRID, "rope_parameters": SECTIONS},
    "qwen3_5_moe_text": {**SHARED, **HYBRID, "rope_parameters": SECTIONS},
}


def main():
    source, folder = (Path(argument) for argument in sys.argv[1:])
    sys.path[:0] = [str(source), str(source / "gguf-py")]
    import conversion
    import gguf

    for kind, fields in MODELS.items():
        torch.manual_seed(1)
        model = transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model(kind, **DENSE | fields))
        for parameter in model.parameters():
            parameter.data += torch.randn_like(parameter) * 0.1
        model.save_pretrained(folder / kind)
        converter = conversion.get_model_class(type(model).__name__)
        converter.set_vocab = lambda _: None
        converter.no_mtp = True
        fused = kind == "qwen3_5_moe_text"
        converter(folder / kind, gguf.LlamaFileType.ALL_F32, folder / f"{kind}.gguf", fuse_gate_up_exps=fused).write()


if __name__ == "__main__":
    main()

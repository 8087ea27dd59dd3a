"""An empty `transformers` model from a GGUF file's metadata."""

from typing import Any

import torch
import transformers

import rudajit as rj

MODEL_TYPES = {
    "llama": "llama",
    "qwen2": "qwen2",
    "qwen2moe": "qwen2_moe",
    "qwen3": "qwen3",
    "qwen3moe": "qwen3_moe",
    "qwen3next": "qwen3_next",
    "qwen35": "qwen3_5_text",
    "qwen35moe": "qwen3_5_moe_text",
}

# The file's key, below its architecture, for each field that is simply copied.
_FIELDS = {
    "hidden_size": "embedding_length",
    "intermediate_size": "feed_forward_length",
    "max_position_embeddings": "context_length",
    "num_attention_heads": "attention.head_count",
    "num_key_value_heads": "attention.head_count_kv",
    "head_dim": "attention.key_length",
    "rms_norm_eps": "attention.layer_norm_rms_epsilon",
    "num_experts": "expert_count",
    "num_experts_per_tok": "expert_used_count",
    "moe_intermediate_size": "expert_feed_forward_length",
    "shared_expert_intermediate_size": "expert_shared_feed_forward_length",
    "full_attention_interval": "full_attention_interval",
    "linear_conv_kernel_dim": "ssm.conv_kernel",
    "linear_key_head_dim": "ssm.state_size",
    "linear_num_key_heads": "ssm.group_count",
    "linear_num_value_heads": "ssm.time_step_rank",
}
_TOKENS = {"bos_token_id": "bos_token_id", "eos_token_id": "eos_token_id", "pad_token_id": "padding_token_id"}


def architecture_of(file: rj.Model) -> str:
    """Writers reorder and shift tensors by architecture, so an unknown one would load and be wrong."""
    architecture = file.metadata_under("general.architecture").get("general.architecture")
    if architecture not in MODEL_TYPES:
        raise rj.Error(f"the file's architecture is {architecture!r}; it must be one of {', '.join(MODEL_TYPES)}")
    return str(architecture)


def _rope_parameters(keys: dict[str, Any], head_dim: int) -> dict[str, Any]:
    kind = keys.get("rope.scaling.type", "none")
    if kind not in ("none", "linear", "yarn"):
        raise rj.Error(f"the file's rope scaling is {kind!r}; give a config for it")
    rope = {"rope_type": "default" if kind == "none" else kind, "rope_theta": keys.get("rope.freq_base", 10000.0)}
    if kind != "none":
        rope["factor"] = keys["rope.scaling.factor"]
    if kind == "yarn":
        rope["original_max_position_embeddings"] = keys["rope.scaling.original_context_length"]
        tuned = {"attention_factor": "yarn_attn_factor", "beta_fast": "yarn_beta_fast", "beta_slow": "yarn_beta_slow"}
        rope |= {name: keys[f"rope.scaling.{key}"] for name, key in tuned.items() if f"rope.scaling.{key}" in keys}
    if "ssm.inner_size" in keys:
        rope["partial_rotary_factor"] = keys["rope.dimension_count"] / head_dim
    if "rope.dimension_sections" in keys:
        rope |= {"mrope_section": keys["rope.dimension_sections"][:3], "mrope_interleaved": True}
    return rope


def _fields(file: rj.Model, architecture: str, keys: dict[str, Any]) -> dict[str, Any]:
    fields = {name: keys[key] for name, key in _FIELDS.items() if keys.get(key)}
    fields.setdefault("num_key_value_heads", keys["attention.head_count"])
    fields.setdefault("head_dim", keys["embedding_length"] // keys["attention.head_count"])
    # The file counts the blocks that predict further tokens.
    fields["num_hidden_layers"] = layers = keys["block_count"] - keys.get("nextn_predict_layers", 0)
    fields["vocab_size"] = file.tensors["token_embd.weight"].shape[0]
    fields["tie_word_embeddings"] = "output.weight" not in file
    fields["attention_bias"] = "blk.0.attn_output.bias" in file
    fields["rope_parameters"] = _rope_parameters(keys, fields["head_dim"])
    for name, key in _TOKENS.items():
        fields[name] = file.metadata_under(f"tokenizer.ggml.{key}").get(f"tokenizer.ggml.{key}")
    if "num_experts" in fields:
        fields["norm_topk_prob"] = architecture != "qwen2moe"
    if "ssm.inner_size" in keys:
        fields["linear_value_head_dim"] = keys["ssm.inner_size"] // keys["ssm.time_step_rank"]
        fields["layer_types"] = [
            "linear_attention" if f"blk.{n}.ssm_a" in file else "full_attention" for n in range(layers)
        ]
    return fields


def config_of(file: rj.Model) -> Any:
    architecture = architecture_of(file)
    prefix = f"{architecture}."
    keys = {key.removeprefix(prefix): value for key, value in file.metadata_under(prefix).items()}
    try:
        fields = _fields(file, architecture, keys)
    except KeyError as absent:
        raise rj.Error(f"the file lacks {absent}, which a {architecture} model needs") from None
    if architecture == "llama" and "num_experts" in fields:
        return transformers.AutoConfig.for_model("mixtral", num_local_experts=fields.pop("num_experts"), **fields)
    return transformers.AutoConfig.for_model(MODEL_TYPES[architecture], **fields)


def empty_model(config: Any, dtype: torch.dtype) -> Any:
    with torch.device("meta"):
        return transformers.AutoModelForCausalLM.from_config(config, dtype=dtype)

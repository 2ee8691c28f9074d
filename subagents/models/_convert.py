"""SmolLM's safetensors as one GGUF file, without torch."""

import json
from collections.abc import Iterator
from pathlib import Path

import gguf
import numpy as np
from numpy.typing import NDArray

from subagents._json import JsonObject

FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
_Q8 = gguf.GGMLQuantizationType.Q8_0


def convertible(config: JsonObject) -> bool:
    """Other Llama-shaped models split text in other ways, and would load but talk nonsense."""
    return (
        config.get("model_type") == "llama"
        and config.get("vocab_size") == 49152
        and not config.get("rope_scaling")
    )


def convert(folder: Path, target: Path) -> None:
    """Write the model whose FILES are in `folder`, at eight bits a weight."""
    config, tokenizer, chat = (json.loads((folder / name).read_bytes()) for name in FILES[:3])
    heads = {"attn_q": config["num_attention_heads"], "attn_k": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(heads["attn_q"])
    writer.add_head_count_kv(heads["attn_k"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_chat_template(chat.get("chat_template"))
    _add_vocabulary(writer, tokenizer)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for source, weights in _tensors(folder / FILES[3]):
        name = names.get_name(source, try_suffixes=(".weight",)) or source
        if count := heads.get(name.split(".")[-2]):
            # llama.cpp rotates neighbouring rows, where transformers rotates a head's two halves.
            halves = weights.reshape(count, 2, -1, weights.shape[1])
            weights = halves.swapaxes(1, 2).reshape(weights.shape)
        if weights.ndim == 1:
            writer.add_tensor(name, weights)
        else:
            writer.add_tensor(name, gguf.quantize(weights, _Q8), raw_dtype=_Q8)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_vocabulary(writer: gguf.GGUFWriter, tokenizer: JsonObject) -> None:
    ids, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    special = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    tokens = sorted(ids, key=ids.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_add_bos_token(False)
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])


def _tensors(path: Path) -> Iterator[tuple[str, NDArray[np.float32]]]:
    data = np.memmap(path, mode="r")
    start = 8 + int.from_bytes(data[:8].tobytes(), "little")
    index = json.loads(data[8:start].tobytes())
    index.pop("__metadata__", None)
    for name, entry in index.items():
        first, last = entry["data_offsets"]
        raw = np.asarray(data[start + first : start + last])
        kind = gguf.GGMLQuantizationType[entry["dtype"]]
        yield name, gguf.dequantize(raw, kind).reshape(entry["shape"])

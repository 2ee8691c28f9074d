"""Converts the safetensors of a SmolLM model to one GGUF file, without torch.

Tensors are read, quantized and written one at a time, a few rows at once, so the memory that a
conversion needs does not grow with the number of layers.
"""

import json
import math
from collections.abc import Iterator
from pathlib import Path

import attrs
import gguf
import numpy as np
from numpy.typing import NDArray
from tqdm.auto import tqdm

from subagents._values.json import JsonObject

_Type = gguf.GGMLQuantizationType
_ROWS_AT_ONCE = 2048


@attrs.frozen
class Family:
    """The llama.cpp settings for a family of models, and the file that has its chat template."""

    architecture: gguf.MODEL_ARCH
    pre_tokenizer: str
    quantization: _Type
    template_file: str


_SMOLLM2 = Family(gguf.MODEL_ARCH.LLAMA, "smollm", _Type.Q8_0, "tokenizer_config.json")
_SMOLLM3 = Family(gguf.MODEL_ARCH.SMOLLM3, "smaug-bpe", _Type.Q4_0, "chat_template.jinja")


def family_of(config: JsonObject) -> Family | None:
    """Return the family of a model's `config.json`, or None if it cannot be converted.

    Other Llama models tokenize text differently, so they would load but produce nonsense.
    """
    known = {("llama", 49152): _SMOLLM2, ("smollm3", 128256): _SMOLLM3}
    if config.get("rope_scaling"):
        return None
    return known.get((config.get("model_type", ""), config.get("vocab_size", 0)))


@attrs.frozen
class _Tensor:
    """A tensor's position in a safetensors file, and its type there and in the GGUF file."""

    name: str
    file: Path
    offset: int
    size: int
    shape: tuple[int, ...]
    stored_as: _Type
    written_as: _Type


def convert(folder: Path, family: Family, target: Path) -> None:
    """Write the model in `folder` to `target`, showing progress on standard error."""
    config = json.loads((folder / "config.json").read_bytes())
    writer = gguf.GGUFWriter(target, gguf.MODEL_ARCH_NAMES[family.architecture])
    _add_settings(writer, config, family)
    _add_vocabulary(writer, json.loads((folder / "tokenizer.json").read_bytes()), family)
    template = (folder / family.template_file).read_text("utf-8")
    is_json = family.template_file.endswith(".json")
    writer.add_chat_template(json.loads(template).get("chat_template") if is_json else template)

    tensors = list(_tensors(folder, config, family))
    for tensor in tensors:
        shape = gguf.quant_shape_to_byte_shape(tensor.shape, tensor.written_as)
        writer.add_tensor_info(
            tensor.name, shape, np.dtype(np.uint8), math.prod(shape), tensor.written_as
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    heads = {"attn_q": config["num_attention_heads"], "attn_k": config["num_key_value_heads"]}
    total = sum(tensor.size for tensor in tensors)
    with tqdm(
        desc="Converting to GGUF", total=total, unit="B", unit_scale=True, mininterval=1
    ) as progress:
        for tensor in tensors:
            data = _quantized(tensor)
            if count := heads.get(tensor.name.split(".")[-2]):
                # For rotary embeddings, llama.cpp pairs neighbouring rows, while transformers pairs
                # the two halves of a head. The rows are reordered to match.
                data = data.reshape(count, 2, -1, data.shape[1]).swapaxes(1, 2).reshape(data.shape)
            writer.write_tensor_data(data)
            progress.update(tensor.size)
    writer.close()


def _add_settings(writer: gguf.GGUFWriter, config: JsonObject, family: Family) -> None:
    writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{family.quantization.name}"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])


def _add_vocabulary(writer: gguf.GGUFWriter, tokenizer: JsonObject, family: Family) -> None:
    added, merges = tokenizer["added_tokens"], tokenizer["model"]["merges"]
    ids = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in added}
    kinds = {
        token["content"]: gguf.TokenType.CONTROL
        if token["special"]
        else gguf.TokenType.USER_DEFINED
        for token in added
    }
    tokens = sorted(ids, key=ids.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(family.pre_tokenizer)
    writer.add_add_bos_token(False)
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.get(token, gguf.TokenType.NORMAL) for token in tokens])
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])


def _tensors(folder: Path, config: JsonObject, family: Family) -> Iterator[_Tensor]:
    names = gguf.get_tensor_name_map(family.architecture, config["num_hidden_layers"])
    for path in sorted(folder.glob("model*.safetensors")):
        with path.open("rb") as file:
            # The file starts with the length of its JSON index, in eight bytes.
            length = int.from_bytes(file.read(8), "little")
            index = json.loads(file.read(length))
        index.pop("__metadata__", None)
        for source, entry in index.items():
            name = names.get_name(source, try_suffixes=(".weight",)) or source
            shape = tuple(entry["shape"])
            # The embeddings also score the next token, which suffers most from coarse weights.
            matrix = _Type.Q8_0 if name == "token_embd.weight" else family.quantization
            written_as = _Type.F32 if len(shape) == 1 else matrix
            first, last = entry["data_offsets"]
            stored_as = getattr(_Type, entry["dtype"])
            yield _Tensor(
                name, path, 8 + length + first, last - first, shape, stored_as, written_as
            )


def _quantized(tensor: _Tensor) -> NDArray[np.uint8]:
    """The tensor's rows in the form in which they are written."""
    rows, columns = math.prod(tensor.shape[:-1]), tensor.shape[-1]
    row_size = tensor.size // rows
    written = np.empty(gguf.quant_shape_to_byte_shape((rows, columns), tensor.written_as), np.uint8)
    for first in range(0, rows, _ROWS_AT_ONCE):
        count = min(_ROWS_AT_ONCE, rows - first)
        raw = np.fromfile(
            tensor.file, np.uint8, count * row_size, offset=tensor.offset + first * row_size
        )
        weights = gguf.dequantize(raw.reshape(count, row_size), tensor.stored_as)
        written[first : first + count] = gguf.quantize(weights, tensor.written_as).view(np.uint8)
    return written

"""Safetensors to GGUF, a block of rows at a time and without torch.

Covers SmolLM, SmolLM2 and SmolLM3. For anything else the hub nearly always has a ready GGUF, and
a wrong guess here would give a model that loads and writes nonsense, so the rest is refused.
"""

import ctypes
import json
import struct
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Quant
from numpy.typing import NDArray

from bethink.core.errors import SetupError
from bethink.models.local.llama import TAUGHT_ON, load_llama, thread_count

_SMALL_MODEL = 1_000_000_000  # weights; below this, four bits cost far more than they save
_BLOCK_OF_WEIGHTS = 1_000_000  # converted at once by one thread
_STORED_AS = {"BF16": np.uint16, "F16": np.float16, "F32": np.float32}
# By architecture: the steps of its pre-tokenizer, and llama.cpp's name for them.
_PRE_TOKENIZERS = {
    "llama": (["Digits", "ByteLevel"], "smollm"),
    "smollm3": (["Split", "ByteLevel"], "llama-bpe"),
}


@dataclass(frozen=True)
class _Tensor:
    name: str
    path: Path
    offset: int
    dtype: str
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))

    def rows(self, order: NDArray[np.intp]) -> NDArray[np.float32]:
        stored = np.memmap(self.path, _STORED_AS[self.dtype], "r", self.offset, self.shape)[order]
        if self.dtype == "BF16":  # the upper half of a float32
            return (stored.astype(np.uint32) << 16).view(np.float32)
        return stored.astype(np.float32)


def check_convertible(folder: Path) -> None:
    """Refuse an unsupported model from its small files alone, before weights are fetched."""
    config, tokenizer = _json(folder / "config.json"), _json(folder / "tokenizer.json")
    splitters = (tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", [])
    expected, _ = _PRE_TOKENIZERS.get(config.get("model_type", ""), (None, ""))
    if (
        [splitter["type"] for splitter in splitters] != expected
        or config.get("rope_scaling")
        or config.get("no_rope_layer_interval", 4) != 4  # fixed in llama.cpp
    ):
        raise SetupError(
            f"only SmolLM-family safetensors can be converted, and this is a "
            f"{config.get('model_type')} model; name a GGUF repository or file instead"
        )


def convert(folder: Path, target: Path, progress: Callable[[int, int], None]) -> None:
    """Write the model in `folder` to `target`, reporting (weights done, weights in all)."""
    check_convertible(folder)
    config = _json(folder / "config.json")
    tensors = [tensor for path in sorted(folder.glob("*.safetensors")) for tensor in _read(path)]
    if not tensors:
        raise SetupError(f"{folder} holds no .safetensors file")
    total = sum(tensor.size for tensor in tensors)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])

    writer = gguf.GGUFWriter(target, config["model_type"])
    try:
        _describe_network(writer, config)
        _describe_vocabulary(writer, folder, config)
        for tensor in tensors:
            quant = _quant_for(tensor, total)
            shape = gguf.quant_shape_to_byte_shape(tensor.shape, quant)
            name = names.get_name(tensor.name, try_suffixes=(".weight",))
            if name is None:
                raise SetupError(f"{tensor.path.name} holds an unknown tensor, {tensor.name}")
            writer.add_tensor_info(name, shape, np.dtype(np.uint8), int(np.prod(shape)), quant)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        done = 0
        for tensor in tensors:
            writer.write_tensor_data(_packed(tensor, _quant_for(tensor, total), config))
            done += tensor.size
            progress(done, total)
    finally:
        writer.close()


def _json(path: Path) -> dict[str, Any]:
    try:
        loaded: dict[str, Any] = json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        raise SetupError(f"cannot read the model's {path.name}: {error}") from error
    return loaded


def _read(path: Path) -> Iterator[_Tensor]:
    with path.open("rb") as file:
        try:
            (length,) = struct.unpack("<Q", file.read(8))
            header = json.loads(file.read(min(length, path.stat().st_size)))
        except (struct.error, ValueError) as error:
            raise SetupError(f"{path} is not a safetensors file") from error
    header.pop("__metadata__", None)
    for name, entry in header.items():
        start, end = (8 + length + offset for offset in entry["data_offsets"])
        if entry["dtype"] not in _STORED_AS:
            raise SetupError(f"{path.name} stores {name} as {entry['dtype']}, not as floats")
        if end > path.stat().st_size:
            raise SetupError(f"{path} is cut short")
        yield _Tensor(name, path, start, entry["dtype"], tuple(entry["shape"]))


def _describe_network(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    heads = config["num_attention_heads"]
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(config.get("num_key_value_heads", heads))
    writer.add_rope_dimension_count(config["hidden_size"] // heads)
    writer.add_rope_freq_base(config.get("rope_parameters", config).get("rope_theta", 10000.0))
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    if TAUGHT_ON in config:
        writer.add_string(TAUGHT_ON, str(config[TAUGHT_ON]))


def _describe_vocabulary(writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any]) -> None:
    tokenizer, size = _json(folder / "tokenizer.json"), config["vocab_size"]
    tokens = [f"[PAD{index}]" for index in range(size)]
    kinds = [gguf.TokenType.UNUSED] * size
    for token, index in tokenizer["model"]["vocab"].items():
        tokens[index], kinds[index] = token, gguf.TokenType.NORMAL
    for added in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]], kinds[added["id"]] = added["content"], kind
    merges = tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(_PRE_TOKENIZERS[config["model_type"]][1])
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_add_bos_token(False)
    if (separate := folder / "chat_template.jinja").exists():
        writer.add_chat_template(separate.read_text(encoding="utf-8"))
    elif template := _json(folder / "tokenizer_config.json").get("chat_template"):
        writer.add_chat_template(template)


def _quant_for(tensor: _Tensor, weights_in_model: int) -> Quant:
    width = tensor.shape[-1]
    if len(tensor.shape) == 1 or width % 32:
        return Quant.F32
    if weights_in_model < _SMALL_MODEL:
        return Quant.Q8_0
    is_vocabulary = "embed_tokens" in tensor.name or "lm_head" in tensor.name
    if width % 256 == 0 and _native_quantizer():
        return Quant.Q6_K if is_vocabulary else Quant.Q4_K
    return Quant.Q8_0 if is_vocabulary else Quant.Q4_0


def _packed(tensor: _Tensor, quant: Quant, config: dict[str, Any]) -> NDArray[np.uint8]:
    order = np.arange(tensor.shape[0])
    if tensor.name.endswith(("q_proj.weight", "k_proj.weight")):
        # Transformers rotates the two halves of a head; llama.cpp rotates neighbouring pairs.
        head_size = config["hidden_size"] // config["num_attention_heads"]
        order = order.reshape(-1, 2, head_size // 2).swapaxes(1, 2).ravel()
    blocks = np.array_split(order, -(-tensor.size // _BLOCK_OF_WEIGHTS))
    with ThreadPoolExecutor(thread_count()) as pool:
        return np.concatenate([*pool.map(lambda rows: _quantize(tensor.rows(rows), quant), blocks)])


def _quantize(rows: NDArray[np.float32], quant: Quant) -> NDArray[np.uint8]:
    if quant not in (Quant.Q4_K, Quant.Q6_K):
        return gguf.quantize(rows, quant).view(np.uint8)
    packed = np.empty(gguf.quant_shape_to_byte_shape(rows.shape, quant), np.uint8)
    _native_quantizer()(quant, rows.ctypes.data, packed.ctypes.data, 0, *rows.shape, None)
    return packed


def _native_quantizer() -> Any:
    """llama.cpp's own quantizer, where the wheel exports it: `gguf` cannot write K-quants."""
    library = ctypes.CDLL(load_llama().xllamacpp.__file__)
    if quantize := getattr(library, "ggml_quantize_chunk", None):
        pointer, count = ctypes.c_void_p, ctypes.c_int64
        quantize.argtypes = [ctypes.c_int, pointer, pointer, count, count, count, pointer]
    return quantize

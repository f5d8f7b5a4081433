"""A small sentence-embedding model on ONNX Runtime (the `embeddings` extra)."""

import logging
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from bethink.core.errors import SetupError
from bethink.core.messages import encodable
from bethink.core.settings import missing_extra, setting

if TYPE_CHECKING:
    import numpy as np

Vectors: TypeAlias = "np.typing.NDArray[np.float32]"

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
_MODEL_FILES = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_PACKAGES = ("huggingface_hub", "numpy", "onnxruntime", "tokenizers")
_MAX_TOKENS = 256

log = logging.getLogger("bethink")
_loading = threading.Lock()


class Embedder:
    """A mean-pooled model, from a Hugging Face repository or a folder. Thread-safe."""

    def __init__(self, name: str = DEFAULT_MODEL) -> None:
        if not all(map(find_spec, _PACKAGES)):
            raise missing_extra("embeddings", "search by meaning")
        import onnxruntime
        import tokenizers

        self.name = name
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # a thread pool would not survive a fork
        try:
            self._tokenizer = tokenizers.Tokenizer.from_file(_find(name, ["tokenizer.json"]))
            self._session = onnxruntime.InferenceSession(
                _find(name, _MODEL_FILES), options, providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # these libraries share no narrower class
            raise SetupError(f"cannot load the embedding model {name}: {error}") from error
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(_MAX_TOKENS)
        self._inputs = [one.name for one in self._session.get_inputs()]
        self._cached = lru_cache(maxsize=10_000)(self._embed)

    def embed(self, texts: Sequence[str]) -> Vectors:
        """A unit vector for each of one or more texts. Recent texts are cached."""
        import numpy as np

        return np.stack([self._cached(text[: 10 * _MAX_TOKENS]) for text in texts])

    def supports(self, text: str) -> bool:
        """The default model is English. To it, any two texts in another script look alike."""
        letters = [character for character in text[:1000] if character.isalpha()]
        latin = sum(letter < "\u0250" for letter in letters)
        return bool(letters) and (self.name != DEFAULT_MODEL or latin > len(letters) / 2)

    def _embed(self, text: str) -> Vectors:
        """No batches: quantized activations would make a vector depend on the rest of its batch."""
        import numpy as np

        ids = np.array([self._tokenizer.encode(encodable(text)).ids], np.int64)
        inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        states = self._session.run(None, {name: inputs[name] for name in self._inputs})[0]
        vector = states[0].mean(axis=0)
        return np.asarray(vector / np.linalg.norm(vector), np.float32)


def default_embedder(*, required: bool = False) -> Embedder | None:
    """The model that `BETHINK_EMBEDDINGS` names, or the default one if the extra is installed.

    If the default cannot be downloaded, this logs a warning and returns None.
    """
    name = setting("BETHINK_EMBEDDINGS")
    is_off = (name or "").lower() == "off"
    with _loading:
        if name and not is_off:
            return _load(name)
        if required:
            return _load(DEFAULT_MODEL)
        return None if is_off else _load_if_available()


@cache
def _load(name: str) -> Embedder:
    return Embedder(name)


@cache
def _load_if_available() -> Embedder | None:
    try:
        return _load(DEFAULT_MODEL) if all(map(find_spec, _PACKAGES)) else None
    except SetupError as error:
        log.warning("searching by words alone: %s", error)
        return None


def _find(model: str, files: Sequence[str]) -> str:
    """The first of these files that the model has. A cached copy needs no network."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import LocalEntryNotFoundError, RemoteEntryNotFoundError

    if (folder := Path(model).expanduser()).is_dir():
        for file in files:
            if (folder / file).is_file():
                return str(folder / file)
    else:
        for file in files:
            with suppress(LocalEntryNotFoundError):
                return hf_hub_download(model, file, local_files_only=True)
        for file in files:
            with suppress(RemoteEntryNotFoundError):
                return hf_hub_download(model, file)
    raise FileNotFoundError(f"it has no {' or '.join(files)}")

"""llama.cpp's server, inside this process."""

import asyncio
import os
import secrets
import struct
import tempfile
import threading
from functools import cache
from pathlib import Path
from typing import Any

from bethink.core.errors import SetupError
from bethink.core.messages import Json
from bethink.core.model import Hear, Piece
from bethink.core.threads import in_thread
from bethink.models import chat, failures
from bethink.models.local.llama import load_llama, thread_count

BATCH = 4  # samples decoded at once

_loading = threading.Lock()


class Engine:
    def __init__(self, path: Path, window: int) -> None:
        llama = load_llama()
        self.has_tools = _template_has_tools(path)
        self.window = window
        self._turn = threading.Lock()
        params = _parameters(llama, path, window)
        # The server cannot run without listening. It is given a socket that is removed at once,
        # where there are such sockets, and everywhere a key that nobody holds.
        params.api_keys = [secrets.token_hex(32)]
        with tempfile.TemporaryDirectory() as private:
            if os.name == "posix" and len(private) < 90:
                params.hostnames = [f"{private}/s.sock"]
            try:
                self._server = llama.Server(params)
            except RuntimeError as error:
                raise SetupError(f"llama.cpp cannot load {path}: {error}") from error

    async def send(self, body: dict[str, Json], hear: Hear | None = None) -> list[Json]:
        """One response for each sample. Requests take turns, since they share one window."""
        abandoned, loop = threading.Event(), asyncio.get_running_loop()

        def relay(piece: Piece, text: str) -> None:
            if hear and not abandoned.is_set():
                loop.call_soon_threadsafe(hear, piece, text)

        def work() -> Json:
            server = self._server
            handle = (
                server.handle_completions if "prompt" in body else server.handle_chat_completions
            )
            with self._turn:
                if abandoned.is_set():
                    return None
                return _streamed(handle, body, relay, abandoned) if hear else handle(body)

        try:
            response = await in_thread(work)
        except asyncio.CancelledError:
            abandoned.set()
            raise
        except RuntimeError as error:
            raise failures.failure(400, str(error)) from error
        if isinstance(response, dict) and "error" in response:
            raise failures.failure(400, response)
        return response if isinstance(response, list) else [response]


def _streamed(handle: Any, body: Json, hear: Hear, abandoned: threading.Event) -> Json:
    chunks, errors = chat.Chunks(hear), []

    def take(given: Json) -> bool:
        for chunk in given if isinstance(given, list) else [given]:
            if chunk and "choices" not in chunk:
                errors.append({"error": chunk.get("error", chunk)})
            elif chunk:
                chunks.add(chunk)
        return abandoned.is_set()  # True stops the decoding

    handle({**body, "stream": True, "stream_options": {"include_usage": True}}, take)
    return errors[0] if errors else None if abandoned.is_set() else chunks.whole()


def engine_for(path: Path, window: int) -> Engine:
    """Every agent in a process shares one copy of a model."""
    with _loading:
        return _engine(path, window)


_engine = cache(Engine)


def _parameters(llama: Any, path: Path, window: int) -> Any:
    params = llama.CommonParams()
    params.model.path = str(path)
    params.n_ctx, params.n_parallel, params.kv_unified = window, BATCH, True
    for cpu in (params.cpuparams, params.cpuparams_batch):
        cpu.n_threads, cpu.poll = thread_count(), 0
    params.cache_ram_mib = 0  # by default, up to 8 GB of old prompts
    params.verbosity = -1
    params.ui = params.warmup = False
    if not any(device["type"].name.endswith("GPU") for device in llama.get_device_info()):
        # On a CPU the weights are repacked, so mapping the file too would hold them twice; and
        # plain attention over 8-bit keys decodes nearly twice as fast as flash attention.
        params.load_mode = llama.llama_load_mode.LLAMA_LOAD_MODE_NONE
        params.flash_attn_type = llama.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_DISABLED
        params.cache_type_k = llama.ggml_type.GGML_TYPE_Q8_0
        params.fit_params = False
    return params


def _template_has_tools(path: Path) -> bool:
    """Finds the one key in the header: parsing all of it, vocabulary and all, takes seconds."""
    key = b"tokenizer.chat_template"
    with path.open("rb") as file:
        header = file.read(32 * 2**20)
    if not header.startswith(b"GGUF"):
        raise SetupError(f"{path} is not a GGUF file")
    _, found, rest = header.partition(struct.pack("<Q", len(key)) + key)
    return bool(found) and b"tools" in rest[12 : 12 + int.from_bytes(rest[4:12], "little")]

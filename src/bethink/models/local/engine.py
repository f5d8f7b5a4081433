"""llama.cpp's server, inside this process."""

import asyncio
import json
import os
import secrets
import shutil
import tempfile
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property, partial
from pathlib import Path
from threading import Event, Lock, Semaphore
from typing import TYPE_CHECKING, Any

from bethink.core.errors import SetupError
from bethink.core.messages import Json
from bethink.core.model import DeltaCallback, Piece
from bethink.core.settings import cache_folder
from bethink.core.threads import in_thread
from bethink.models import chat, failures, wire
from bethink.models.local.llama import TAUGHT_ON, load_llama, thread_count
from bethink.models.local.metadata import Metadata
from bethink.models.local.prefixes import Prefixes, post

if TYPE_CHECKING:
    from bethink.models.local.template import ChatTemplate

BATCH = 4  # replies decoded at once
_CONTEXTS = 3  # more slots, so that a batch does not evict the actor's, judge's and planner's
# These follow instructions to call tools even where their templates have none.
_CAPABLE_FAMILIES = ("gemma", "phi", "qwen")

Abort = Callable[[str], bool]

_loading = Lock()


class Engine:
    def __init__(self, path: Path, window: int) -> None:
        llama = load_llama()
        metadata = Metadata(path)
        self._template_source = metadata.text("tokenizer.chat_template")
        self._eos_token = metadata.token("eos")
        taught_on = metadata.text(TAUGHT_ON)
        self.taught_on = int(taught_on) if taught_on.isdecimal() else None
        is_capable = metadata.text("general.architecture").startswith(_CAPABLE_FAMILIES)
        self.has_tools = bool(self._template_source) and (
            is_capable or "tools" in self._template_source
        )
        self.window = window
        self._queue, self._slots = Lock(), Semaphore(BATCH)
        params = _parameters(llama, path, window)
        if self.has_tools and self.template and self.template.call_format:
            params.chat_template = "chatml"  # unused; llama.cpp cannot parse every template
        if self.taught_on:  # its tasks share only a few lines, and each would fill a slot
            params.slot_prompt_similarity = 0.05
        # The server cannot run without listening. It gets a random key and, where there are
        # such sockets, one in a private folder.
        params.api_keys = [key := secrets.token_hex(32)]
        private = tempfile.mkdtemp()
        weakref.finalize(self, _remove, private, os.getpid())
        if is_private := os.name == "posix" and len(private) < 90:
            params.hostnames = [f"{private}/s.sock"]
        states = cache_folder() / "prompts"
        params.slot_save_path = f"{states}{os.sep}"
        try:
            self._server = llama.Server(params)
        except RuntimeError as error:
            raise SetupError(f"llama.cpp cannot load {path}: {error}") from error
        address = params.hostnames[0] if is_private else self._server.listening_address
        identity = str(path), path.stat().st_size, path.stat().st_mtime_ns, llama.__version__
        complete, slots = self._server.handle_completions, params.n_parallel
        self._prefixes = Prefixes(states, identity, slots, complete, partial(post, address, key))

    @cached_property
    def template(self) -> "ChatTemplate | None":
        from bethink.models.local.template import ChatTemplate

        source = self._template_source
        return ChatTemplate(source, self._eos_token) if source else None

    async def preload(self, prefix: str) -> int:
        """Restore the start of a prompt from disk, or read and save it. Returns the tokens read."""

        def work() -> int:
            with self._acquire_slots(BATCH):
                return self._prefixes.load(prefix) if self._prefixes.is_new(prefix) else 0

        return await in_thread(work) if self._prefixes.is_new(prefix) else 0

    async def send(
        self, body: Json, on_delta: DeltaCallback | None = None, should_abort: Abort | None = None
    ) -> list[Json]:
        """One response for each sample. A sample stops early once `should_abort(text)`."""
        cancelled, loop = Event(), asyncio.get_running_loop()

        def relay(piece: Piece, text: str) -> None:
            if on_delta and not cancelled.is_set():
                loop.call_soon_threadsafe(on_delta, piece, text)

        def work(slots: int) -> list[Json]:
            route = "handle_completions" if "prompt" in body else "handle_chat_completions"
            handle = getattr(self._server, route)
            with self._acquire_slots(slots):
                if cancelled.is_set():
                    return []
                # Only a stream gives each sample's usage.
                if on_delta or should_abort or body.get("n", 1) > 1:
                    return _streamed(handle, body, relay, cancelled, should_abort)
                return [handle(body)]

        try:
            is_parallel = not on_delta and self._can_run_in_parallel(body)
            responses = await in_thread(work, 1 if is_parallel else BATCH)
            if is_parallel and "error" in responses[0]:  # together they may have filled the window
                responses = await in_thread(work, BATCH)
        except asyncio.CancelledError:
            cancelled.set()
            raise
        except RuntimeError as error:
            raise failures.failure(400, str(error)) from error
        if "error" in responses[0]:
            raise failures.failure(400, responses[0])
        return responses

    def _can_run_in_parallel(self, body: dict[str, Json]) -> bool:
        """Requests that decode side by side each keep a copy of their prefix.

        That is worth it for a short prompt. A long one runs alone, and reuses the cached prefix.
        """
        length = len(body.get("prompt") or json.dumps([body["messages"], body.get("tools")]))
        return body.get("n", 1) == 1 and body["max_tokens"] > 1 and length < self.window // 4

    @contextmanager
    def _acquire_slots(self, slots: int) -> Iterator[None]:
        with self._queue:
            for _ in range(slots):
                self._slots.acquire()
        try:
            yield
        finally:
            self._slots.release(slots)


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:  # and not a forked child
        shutil.rmtree(folder, ignore_errors=True)


def _streamed(
    handle: Any, body: Json, on_delta: DeltaCallback, cancelled: Event, should_abort: Abort | None
) -> list[Json]:
    samples, errors = [list[Json]() for _ in range(body.get("n", 1))], []
    index, texts, aborted, finished = 0, defaultdict[int, str](str), set[int](), set[int]()

    def on_text(piece: Piece, text: str) -> None:
        texts[index] += text * (piece == "text")
        on_delta(piece, text)

    def add(chunk: Json) -> None:
        nonlocal index  # a chunk of usage names no sample, and follows its own
        index = next((choice.get("index", 0) for choice in chunk["choices"]), index)
        if index in aborted:
            return
        samples[index].append(chunk)
        chat.delta_reader(on_text)(chunk)
        if should_abort and "timings" in chunk and should_abort(texts[index]):
            usage = _usage_so_far(chunk["timings"])
            samples[index].append({"choices": [{"finish_reason": "length"}], "usage": usage})
            aborted.add(index)
        if wire.last(samples[index][-1]["choices"], "finish_reason"):
            finished.add(index)

    def on_chunks(given: Json) -> bool:
        """True stops the decoding."""
        for chunk in filter(None, given if isinstance(given, list) else [given]):
            if "choices" in chunk:
                add(chunk)
            else:
                errors.append({"error": chunk.get("error", chunk)})
        return cancelled.is_set() or (bool(aborted) and len(finished) == len(samples))

    options = {"stream_options": {"include_usage": True}, "timings_per_token": bool(should_abort)}
    handle({**body, "stream": True, **options}, on_chunks)
    return errors or ([] if cancelled.is_set() else [*map(_assembled, samples)])


def _assembled(chunks: list[Json]) -> Json:
    response = chat.assemble(chunks)
    scored = (choice.get("logprobs") or {} for chunk in chunks for choice in chunk["choices"])
    tokens = [token for one in scored for token in one.get("content", ())]
    response["choices"][0]["logprobs"] = {"content": tokens}
    return response


def _usage_so_far(timings: Json) -> Json:
    """A reply that is cut off never gets its chunk of usage."""
    return {
        "prompt_tokens": timings["cache_n"] + timings["prompt_n"],
        "prompt_tokens_details": {"cached_tokens": timings["cache_n"]},
        "completion_tokens": timings["predicted_n"],
    }


def engine_for(path: Path, window: int) -> Engine:
    """Every agent in a process shares one copy of a model."""
    with _loading:
        return _engine(path, window)


_engine = cache(Engine)


def _parameters(llama: Any, path: Path, window: int) -> Any:
    params = llama.CommonParams()
    params.model.path = str(path)
    params.n_ctx, params.n_parallel, params.kv_unified = window, BATCH + _CONTEXTS, True
    for cpu in (params.cpuparams, params.cpuparams_batch):
        cpu.n_threads, cpu.poll = thread_count(), 0
    params.slot_prompt_similarity = 0.25  # a few words in common are not worth a long context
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

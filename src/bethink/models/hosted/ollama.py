"""Ollama, by its own route: the OpenAI-compatible one cannot set the window."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from bethink.core.errors import ContextOverflowError, ModelError, SetupError, UnavailableError
from bethink.core.messages import Json, Message, encodable
from bethink.core.model import Completion, ModelInfo, Price, Prompt, counted
from bethink.core.text import estimate_tokens
from bethink.models import chat, failures, wire
from bethink.models.hosted.base import HostedModel, Options

_FORMAT = "ollama"
_WINDOW = 16_384  # tokens, unless the model has fewer; all that it has may not fit in memory
_IMAGE = 1000  # tokens
_PATIENCE = 1800  # seconds; the SDK's default is to wait for ever


class OllamaModel(HostedModel):
    """What `"ollama:NAME"` stands for. `options` are fields of a chat request, such as `think`."""

    _PROVIDER = _SDK = "ollama"
    _KEY, _ADDRESS = ("OLLAMA_API_KEY",), "OLLAMA_HOST"
    _cap_names = ("num_predict",)
    _shown: ModelInfo | None = None

    async def prepare(self) -> ModelInfo:
        await super().prepare()
        try:
            return await self._show()
        except ModelError as error:
            advice = f"; get it with `ollama pull {self._model}`" * ("404" in str(error))
            raise SetupError(f"{self.name}: {error}{advice}") from None

    async def _show(self) -> ModelInfo:
        if self._shown is None:
            with _translated():
                shown = await (await self._client()).show(self._model)
            lengths = (
                v for k, v in (shown.modelinfo or {}).items() if k.endswith("context_length")
            )
            asked = self._window or self._options.get("options", {}).get("num_ctx") or _WINDOW
            can = shown.capabilities
            self._quirks.blind = can is not None and "vision" not in can
            native = None if can is None else "tools" in can
            window = min(asked, max(lengths, default=asked))
            self._shown = ModelInfo(native, window=window, price=self._price or Price(0, 0))
        return self._shown

    def _check_address(self) -> None:
        """The SDK reads any form of one, and its default needs no key."""

    def _adopt(self, client: Any) -> Any:
        from ollama import AsyncClient

        if not isinstance(client, AsyncClient):
            raise SetupError(f"the client must be an ollama.AsyncClient, not {client!r:.80}")
        return client

    def _connect(self) -> Any:
        from ollama import AsyncClient

        headers = {"authorization": f"Bearer {self._key}"} if self._key else None
        return AsyncClient(self._base_url, headers=headers, timeout=_PATIENCE)

    async def _exchange(self, client: Any, prompt: Prompt, options: Options) -> Completion:
        window, body = (await self._show()).window or _WINDOW, _request_body(prompt)
        room = window - _tokens(prompt)
        if room < window // 16:  # the server would drop the oldest messages, and say nothing
            raise ContextOverflowError(f"the prompt may not fit {window:,} tokens", window)
        fields = dict(options)
        caps = [room, fields.pop("num_predict", 0), fields.get("options", {}).get("num_predict", 0)]
        limits = {"num_ctx": window, "num_predict": min(cap for cap in caps if cap > 0)}
        fields["options"] = fields.get("options", {}) | limits
        body |= fields | {"model": self._model, "stream": bool(prompt.on_delta)}
        with _translated():
            # The SDK's `chat` would cut each tool's schema down to the few keywords that it knows.
            got = await client._request(dict, "POST", "/api/chat", json=body, stream=body["stream"])
            if not prompt.on_delta:
                return _read([got], prompt)
            chunks = []
            async for chunk in got:
                chunks.append(chunk)
                prompt.on_delta("reasoning", chunk["message"].get("thinking") or "")
                prompt.on_delta("text", chunk["message"].get("content") or "")
            return _read(chunks, prompt)


@contextmanager
def _translated() -> Iterator[None]:
    import httpx
    import ollama

    try:
        yield
    except ollama.ResponseError as error:
        status = error.status_code if error.status_code > 0 else 500
        raise failures.failure(status, error.error) from None
    except (ConnectionError, httpx.HTTPError) as error:
        raise UnavailableError(f"cannot reach Ollama ({error!r:.60}); is it running?") from None


def _tokens(prompt: Prompt) -> int:
    tools = (f"{t.name} {t.description} {t.parameters}" for t in prompt.tools)
    calls = (f"{call.name} {call.arguments}" for m in prompt.messages for call in m.calls)
    texts = [*tools, *calls, *(m.text + m.reasoning for m in prompt.messages)]
    images = sum(len(message.images) for message in prompt.messages)
    return sum(estimate_tokens(text) + 8 for text in texts) + images * _IMAGE


def _request_body(prompt: Prompt) -> dict[str, Json]:
    names = {call.id: call.name for message in prompt.messages for call in message.calls}

    def sent(message: Message) -> Json:
        calls = ({"name": c.name, "arguments": json.loads(c.arguments)} for c in message.calls)
        extras = {
            "thinking": message.reasoning if _FORMAT in message.native else "",
            "images": [image.data for image in message.images],
            "tool_calls": [{"function": function} for function in calls],
            "tool_name": names.get(message.call_id),
        }
        return {"role": message.role, "content": message.text} | {
            key: value for key, value in extras.items() if value
        }

    return chat.request_body(Prompt((), prompt.tools)) | {"messages": [*map(sent, prompt.messages)]}


def _read(chunks: list[Json], prompt: Prompt) -> Completion:
    last = chunks[-1] if chunks else {}
    if last.get("error"):
        raise failures.failure_after_200(last["error"])
    if not last.get("done"):
        raise failures.broke_off()
    pieces = [chunk["message"] for chunk in chunks]
    text, thinking = (
        encodable("".join(piece.get(key) or "" for piece in pieces))
        for key in ("content", "thinking")
    )
    functions = (call["function"] for piece in pieces for call in piece.get("tool_calls") or ())
    reply = Message(
        "assistant",
        text,
        wire.raw_calls(((None, f["name"], f.get("arguments")) for f in functions), prompt.messages),
        native={_FORMAT: True} if thinking else {},
        cut=last.get("done_reason") not in ("stop", None),
        reasoning=thinking,
    )
    return Completion((reply,), counted(last.get("prompt_eval_count"), last.get("eval_count")))

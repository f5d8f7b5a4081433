"""Ollama, through its native API: the OpenAI-compatible one cannot set the window."""

from functools import partial
from typing import Any
from urllib.parse import urlsplit

from bethink.core.errors import ContextOverflowError, ModelError, SetupError
from bethink.core.messages import Json, Message, encodable
from bethink.core.model import Completion, DeltaCallback, ModelInfo, Price, Prompt, counted
from bethink.core.text import estimate_tokens
from bethink.models import chat, failures, wire
from bethink.models.hosted import schemas
from bethink.models.hosted.base import HostedModel, Options

_FORMAT = "ollama"
_WINDOW = 16_384  # tokens, unless the model has fewer; all that it has may not fit in memory
_IMAGE_TOKENS = 1000


class OllamaModel(HostedModel):
    """What `"ollama:NAME"` stands for. `options` are fields of a chat request, such as `think`."""

    _PROVIDER, _DEFAULT_URL = "ollama", "http://127.0.0.1:11434"
    _KEY, _ADDRESS = ("OLLAMA_API_KEY",), "OLLAMA_HOST"
    _READ_TIMEOUT = 1800  # it may have to load the model, and run it on a CPU
    _limit_names = ("num_predict",)

    def __init__(self, model: str, **settings: Any) -> None:
        super().__init__(model, **settings)
        self._quirks.reads_pdfs = False
        if "://" not in self._url:  # Ollama's own short forms: "host", "host:port" and ":port"
            url = urlsplit(f"http://{'127.0.0.1' * self._url.startswith(':')}{self._url}")
            has_port = ":" in url.netloc.rpartition("]")[2]
            self._url = f"http://{url.netloc}{'' if has_port else ':11434'}{url.path}"

    def _headers(self) -> dict[str, str]:
        return super()._headers() if self._key else {}

    async def _model_info(self) -> ModelInfo:
        try:
            shown = await self._post("/api/show", {"model": self._model}, None)
            details, capabilities = shown.get("model_info") or {}, shown.get("capabilities")
        except (ModelError, AttributeError) as error:
            pull = f"get it with `ollama pull {self._model}`"
            advice = pull if "404" in str(error) else "is Ollama running?"
            raise SetupError(f"{self.name}: {self._explain(error)}; {advice}") from None
        lengths = (value for key, value in details.items() if key.endswith("context_length"))
        wanted = self._window or self._options.get("options", {}).get("num_ctx") or _WINDOW
        self._quirks.text_only = capabilities is not None and "vision" not in capabilities
        native = None if capabilities is None else "tools" in capabilities
        window = min(wanted, max(lengths, default=wanted))
        return ModelInfo(native, window=window, price=self._price or Price(0, 0))

    async def _send(self, prompt: Prompt, options: Options) -> Completion:
        window, body = (await self.prepare()).window or _WINDOW, _request_body(prompt)
        room = window - _tokens(prompt)
        if room < window // 16:  # the server would drop the oldest messages, and say nothing
            raise ContextOverflowError(f"the prompt may not fit {window:,} tokens", window)
        fields = dict(options)
        maxima = [
            room,
            fields.pop("num_predict", 0),
            fields.get("options", {}).get("num_predict", 0),
        ]
        limits = {"num_ctx": window, "num_predict": min(n for n in maxima if n > 0)}
        fields["options"] = fields.get("options", {}) | limits
        on_event = partial(_emit, prompt.on_delta) if prompt.on_delta else None
        body |= fields | {"model": self._model, "stream": bool(on_event)}
        response = await self._post("/api/chat", body, on_event)
        return _read(response if isinstance(response, list) else [response], prompt)


def _tokens(prompt: Prompt) -> int:
    tools = (f"{t.name} {t.description} {t.parameters}" for t in prompt.tools)
    calls = (f"{call.name} {call.arguments}" for m in prompt.messages for call in m.calls)
    texts = [*tools, *calls, *(m.text + m.reasoning for m in prompt.messages)]
    images = sum(len(message.images) for message in prompt.messages)
    return sum(estimate_tokens(text) + 8 for text in texts) + images * _IMAGE_TOKENS


def _request_body(prompt: Prompt) -> dict[str, Json]:
    names = {call.id: call.name for message in prompt.messages for call in message.calls}

    def convert(message: Message) -> Json:
        calls = ({"name": c.name, "arguments": wire.arguments(c)} for c in message.calls)
        extras = {
            "thinking": message.reasoning if _FORMAT in message.native else "",
            "images": [image.data for image in message.images],
            "tool_calls": [{"function": function} for function in calls],
            "tool_name": names.get(message.call_id),
        }
        return {"role": message.role, "content": message.text} | {
            key: value for key, value in extras.items() if value
        }

    tools = chat.request_body(Prompt((), prompt.tools), schemas.ollama_function)
    return tools | {"messages": [*map(convert, prompt.messages)]}


def _read(chunks: list[Json], prompt: Prompt) -> Completion:
    last = chunks[-1] if chunks else {}
    if not last.get("done"):
        raise failures.incomplete()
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


def _emit(on_delta: DeltaCallback, chunk: Json) -> None:
    on_delta("reasoning", chunk["message"].get("thinking") or "")
    on_delta("text", chunk["message"].get("content") or "")

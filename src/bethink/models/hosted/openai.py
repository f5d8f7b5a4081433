"""OpenAI, and the many servers that copy its Chat Completions."""

from dataclasses import replace
from importlib import import_module
from typing import Any, Literal
from urllib.parse import urlsplit

from bethink.core.errors import SetupError
from bethink.core.messages import digest
from bethink.core.model import Completion, ModelInfo, Prompt
from bethink.models import chat
from bethink.models.hosted import direct, posting, responses
from bethink.models.hosted.base import HostedModel, Options

_AT_OPENAI = "https://api.openai.com/v1"


class OpenAIModel(HostedModel):
    """What `"openai:NAME"` stands for. `api` is "responses" at OpenAI, and "chat" elsewhere."""

    _PROVIDER = _SDK = "openai"
    _KEY, _ADDRESS = ("OPENAI_API_KEY",), "OPENAI_BASE_URL"

    def __init__(
        self, model: str, *, api: Literal["responses", "chat"] | None = None, **settings: Any
    ) -> None:
        super().__init__(model, **settings)
        if api not in ("responses", "chat", None):
            raise SetupError(f"api must be 'responses' or 'chat', not {api!r}")
        address = str(self._given.base_url) if self._given else self._base_url
        self._at_openai = not address or urlsplit(address).hostname == "api.openai.com"
        is_default = self._at_openai if self._given else not address
        self._api = api or ("responses" if is_default else "chat")
        # OpenAI refuses the old name, and most others ignore the new.
        names = ("max_tokens", "max_completion_tokens")[:: -1 if self._at_openai else 1]
        self._cap_names = ("max_output_tokens",) if self._api == "responses" else names

    def _adopt(self, client: Any) -> Any:
        return posting.adopted(client, "AsyncOpenAI")

    def _connect(self) -> Any:
        if direct.will_do(address := self._base_url or _AT_OPENAI):
            return direct.Direct(address, self._key or "none")
        from openai import AsyncOpenAI

        return AsyncOpenAI(api_key=self._key or "none", base_url=self._base_url, max_retries=0)

    def _model_info(self) -> ModelInfo:
        is_sure = self._at_openai or self._api == "responses"
        return replace(super()._model_info(), native=True if is_sure else None)

    def _wishes(self, prompt: Prompt) -> Options:
        wishes: Options = {}
        if self._api == "responses":  # the journal holds the state, so OpenAI need keep none
            wishes |= {"store": False, "include": ["reasoning.encrypted_content"]}
        elif prompt.on_delta:
            wishes["stream_options"] = {"include_usage": True}
        if self._api == "responses" or self._at_openai:
            wishes["prompt_cache_key"] = digest([one.digest for one in prompt.messages[:2]])
        return wishes

    async def _exchange(self, client: Any, prompt: Prompt, options: Options) -> Completion:
        path, format = (
            ("/responses", responses) if self._api == "responses" else ("/chat/completions", chat)
        )
        body = {**options, "model": self._model, **format.request_body(prompt)}
        pieces = format.Chunks(prompt.on_delta) if prompt.on_delta else None
        if isinstance(client, direct.Direct):
            reply = await client.post(path, body, pieces)
        else:
            reply = await posting.post(import_module("openai"), client, path, body, pieces)
        completion: Completion = format.read_completion(reply, prompt)
        return completion

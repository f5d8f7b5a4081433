"""OpenAI, and the many servers that copy its Chat Completions."""

from dataclasses import replace
from typing import Any, Literal, cast
from urllib.parse import urlsplit

from bethink.core.errors import SetupError
from bethink.core.messages import digest
from bethink.core.model import Completion, ModelInfo, Prompt
from bethink.models import chat
from bethink.models.hosted import responses
from bethink.models.hosted.base import HostedModel, Options

_ACCOUNT_HEADERS = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}


class OpenAIModel(HostedModel):
    """What `"openai:NAME"` stands for. `api` is "responses" at OpenAI, and "chat" elsewhere."""

    _PROVIDER, _DEFAULT_URL = "openai", "https://api.openai.com/v1"
    _KEY, _ADDRESS = ("OPENAI_API_KEY",), "OPENAI_BASE_URL"

    def __init__(
        self, model: str, *, api: Literal["responses", "chat"] | None = None, **settings: Any
    ) -> None:
        super().__init__(model, **settings)
        if api not in ("responses", "chat", None):
            raise SetupError(f"api must be 'responses' or 'chat', not {api!r}")
        self._at_openai = urlsplit(self._url).hostname == "api.openai.com"
        self._api = api or ("responses" if self._at_openai else "chat")
        # OpenAI refuses the old name, and most others ignore the new.
        names = ("max_tokens", "max_completion_tokens")[:: -1 if self._at_openai else 1]
        self._limit_names = ("max_output_tokens",) if self._api == "responses" else names

    def _headers(self) -> dict[str, str]:
        account = {k: v for k, name in _ACCOUNT_HEADERS.items() if (v := self._secret(name))}
        return account | super()._headers()

    async def _model_info(self) -> ModelInfo:
        has_tools = self._at_openai or self._api == "responses"
        return replace(await super()._model_info(), native=has_tools or None)

    def _default_options(self, prompt: Prompt) -> Options:
        options: Options = {}
        if self._api == "responses":  # the journal holds the state, so OpenAI need keep none
            options |= {"store": False, "include": ["reasoning.encrypted_content"]}
        elif prompt.on_delta:
            options["stream_options"] = {"include_usage": True}
        if self._api == "responses" or self._at_openai:
            options["prompt_cache_key"] = digest([one.digest for one in prompt.messages[:2]])
        return options

    async def _send(self, prompt: Prompt, options: Options) -> Completion:
        format = responses if self._api == "responses" else chat
        body = {**options, "model": self._model, **format.request_body(prompt)}
        if on_event := prompt.on_delta and format.delta_reader(prompt.on_delta):
            body["stream"] = True
        response = await self._post(format.PATH, body, on_event)
        return cast(Completion, format.read_completion(response, prompt))

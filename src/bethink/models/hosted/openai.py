"""OpenAI, and the many servers that copy its Chat Completions."""

from dataclasses import replace
from typing import Any, Literal
from urllib.parse import urlsplit

from bethink.core.errors import AdaptedError, RefusedError, SetupError
from bethink.core.messages import digest
from bethink.core.model import Completion, ModelInfo, Prompt
from bethink.models import chat, failures
from bethink.models.hosted import responses, schemas
from bethink.models.hosted.base import HostedModel, Options
from bethink.models.hosted.workarounds import WORKAROUNDS, Workaround

_PDF_HOSTS = (".api.openai.com", ".openai.azure.com", ".openrouter.ai")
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
        self._workarounds: tuple[Workaround, ...] = ()
        if self._api == "chat":  # one such server may route to many vendors' models
            self._origin = digest(self._origin, model)
            # Another server might drop a file silently, so it is sent the file's text.
            self._quirks.reads_pdfs = f".{urlsplit(self._url).hostname}".endswith(_PDF_HOSTS)

    def _headers(self) -> dict[str, str]:
        account = {k: v for k, name in _ACCOUNT_HEADERS.items() if (v := self._secret(name))}
        return account | super()._headers()

    async def _model_info(self) -> ModelInfo:
        return replace(await super()._model_info(), native=self._api == "responses" or None)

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
        body = {**options, "model": self._model, **({"stream": True} if prompt.on_delta else {})}
        if self._api == "chat":
            return await self._send_chat(prompt, body | chat.request_body(prompt, schemas.function))
        on_event = prompt.on_delta and responses.delta_reader(prompt.on_delta)
        response = await self._post("/responses", body | responses.request_body(prompt), on_event)
        return responses.read_completion(response, prompt)

    async def _send_chat(self, prompt: Prompt, body: Options) -> Completion:
        for workaround in (applied := self._workarounds):
            body = workaround.apply(body)
        on_event = prompt.on_delta and chat.delta_reader(prompt.on_delta)
        try:
            response = await self._post("/chat/completions", body, on_event)
        except failures.RejectedCallError as error:
            # As an ordinary reply, its call is validated here and the model is told what is wrong.
            if not (response := chat.rejected_reply(error.generation)):
                raise
        except RefusedError as error:
            for workaround in WORKAROUNDS:
                if workaround not in applied and workaround.cures(error.details, body):
                    self._workarounds = tuple(dict.fromkeys([*self._workarounds, workaround]))
                    raise AdaptedError(f"{error}; {workaround.notice}") from None
            raise
        return chat.read_completion(response, prompt)

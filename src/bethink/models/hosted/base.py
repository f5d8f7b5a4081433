"""What all hosted models share: settings, a transport, a price, and what refusals have taught."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar
from urllib.parse import urlsplit

from bethink.core.errors import ModelError, SetupError
from bethink.core.messages import Json, Message, digest
from bethink.core.model import Completion, ModelInfo, Price, Prompt
from bethink.core.settings import dotenv_setting, is_from_dotenv, setting
from bethink.core.threads import in_thread
from bethink.models import failures
from bethink.models.hosted import catalogue, sdk
from bethink.models.hosted.quirks import Quirks
from bethink.models.hosted.transport import HttpTransport, Post

Options = dict[str, Json]


class HostedModel(ABC):
    """Make one yourself to say more about a model than its name does.

    Args:
        base_url, api_key: By default from the provider's usual settings.
        client: An SDK client of your own, in place of those two.
        window: In tokens. By default the listed one, or else learnt from the first overflow.
        price: In place of the listed one.
        options: Further parameters for each request, in the provider's own terms.
    """

    _PROVIDER: ClassVar[str]
    _KEY: ClassVar[tuple[str, ...]]
    """The settings that may hold the key."""
    _ADDRESS: ClassVar[str]
    """The setting that may hold the base URL."""
    _DEFAULT_URL: ClassVar[str]
    _READ_TIMEOUT: ClassVar[float] = 600  # seconds
    _limit_names: tuple[str, ...]
    """The names of the parameter that limits a reply's tokens, in order of preference."""

    def __init__(
        self,
        model: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        client: Any = None,
        window: int | None = None,
        price: Price | None = None,
        options: Mapping[str, Json] | None = None,
    ) -> None:
        if client is not None and (base_url or api_key):
            raise SetupError("give a client, or an address and a key, but not both")
        self.name = f"{self._PROVIDER}:{model}"
        self._model, self._window, self._price = model, window, price
        given = getattr(client, "base_url", None) or base_url
        self._url = str(given or setting(self._ADDRESS) or self._DEFAULT_URL).strip()
        # A server that a folder's .env names gets only the secrets in that file.
        self._is_trusted = (
            client is not None
            or bool(base_url)
            or not is_from_dotenv(self._ADDRESS)
            or f"{self._url}/".startswith(f"https://{urlsplit(self._DEFAULT_URL).netloc}/")
        )
        keys = map(setting if self._is_trusted else dotenv_setting, self._KEY)
        self._key = (api_key or next(filter(None, keys), "")).strip()
        if api_key and not self._is_trusted and api_key not in map(dotenv_setting, self._KEY):
            raise SetupError(f"api_key= is not sent to the {self._ADDRESS} in .env: pass base_url=")
        self._origin = digest(self._url.partition("://")[2].partition("/")[0].rpartition("@")[2])
        self._client = client
        if client is not None:
            self._post = sdk.transport(self._PROVIDER, client)
        self._options, self._quirks = dict(options or {}), Quirks()
        self._info: ModelInfo | None = None

    async def prepare(self) -> ModelInfo:
        if self._info is None:
            _ = self._post  # checks the settings
            self._info = await self._model_info()
        return self._info

    async def complete(self, prompt: Prompt) -> Completion:
        adapted = (
            self._adapt(m) if m.native or m.images or m.files else m for m in prompt.messages
        )
        prompt = replace(prompt, messages=tuple(adapted))
        options = self._options_for(prompt)
        try:
            completion = await self._send(prompt, options)
        except ModelError as error:
            error.args = (self._explain(error),)
            raise self._quirks.learn(error, prompt, options, self._limit_names) from None
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise failures.malformed(self._explain(repr(error))) from error
        usage, origin = completion.usage, {"origin": self._origin}
        if self._listing and self._price is None and usage.total_tokens:
            usage = replace(usage, cost=self._listing.cost(usage))
        replies = (
            replace(r, native=r.native | origin) if r.native else r for r in completion.replies
        )
        return replace(completion, replies=tuple(replies), usage=usage)

    def _adapt(self, message: Message) -> Message:
        """Reasoning is private to the server that made it, and others may refuse it."""
        if message.native.get("origin", self._origin) != self._origin:
            message = replace(message, native={})
        return self._quirks.apply(message)

    @abstractmethod
    async def _send(self, prompt: Prompt, options: Options) -> Completion: ...

    def _headers(self) -> dict[str, str]:
        lines = self._secret(f"{self._PROVIDER.upper()}_CUSTOM_HEADERS").splitlines()
        custom = (line.split(":", 1) for line in lines if ":" in line)
        headers = {"Authorization": f"Bearer {self._key or 'none'}"}
        return headers | {name.strip().title(): value.strip() for name, value in custom}

    def _secret(self, name: str) -> str:
        """A variable of the environment, if this server may be sent it."""
        return os.environ.get(name, "") if self._is_trusted else ""

    def _default_options(self, prompt: Prompt) -> Options:
        """Parameters that help, and that can be dropped if the server refuses them."""
        return {}

    async def _model_info(self) -> ModelInfo:
        listed = await in_thread(lambda: self._listing)  # the catalogue takes half a second to load
        window = self._window or (listed.window if listed else None)
        price = self._price or (listed.highest_price if listed else None)
        reply = next(filter(None, map(self._options.get, self._limit_names)), None)
        return ModelInfo(native=True, window=window, price=price, reply=reply)

    @cached_property
    def _post(self) -> Post:
        if not (self._key.isascii() and self._key.isprintable()):
            raise SetupError(f"{self._KEY[0]} holds characters that no key has")
        if not self._key and self._url == self._DEFAULT_URL and self._url.startswith("https:"):
            raise SetupError(
                f"{self.name} needs {self._KEY[0]}, in the environment or in .env "
                f"(or {self._ADDRESS}, for a server of your own)"
            )
        if not self._url.startswith(("http://", "https://")):
            raise SetupError(f"{self._ADDRESS} must begin with http:// or https://")
        return HttpTransport(self._url, self._headers(), self._READ_TIMEOUT).post

    @cached_property
    def _listing(self) -> catalogue.Listing | None:
        return catalogue.find(self._PROVIDER, self._model, self._url)

    def _options_for(self, prompt: Prompt) -> Options:
        options = self._default_options(prompt) | self._options
        limits = [prompt.max_tokens, *(options.pop(name, None) for name in self._limit_names)]
        limit = min(filter(None, limits), default=None)
        return self._quirks.allowed(options, self._limit_names, limit)

    def _explain(self, error: object) -> str:
        message = str(error)
        if not (self._is_trusted or self._key) and any(map(os.environ.get, self._KEY)):
            message += (
                f" (no key was sent: {self._ADDRESS} is from .env, and {self._KEY[0]} from the "
                "environment; set both in one place)"
            )
        # Some servers quote the key, and the message may have been cut in the middle of it.
        holder = getattr(self._client, "_api_client", self._client)
        for key in (self._key, *(getattr(holder, name, "") for name in ("api_key", "auth_token"))):
            if isinstance(key, str) and len(key) > 7:
                pattern = rf"{re.escape(key)}|{re.escape(key[:6])}\S*…"
                message = re.sub(pattern, "[the key]", message)
        return message

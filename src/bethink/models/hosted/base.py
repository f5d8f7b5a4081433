"""What every model behind a vendor's SDK has: a key, a client, a price, and its quirks."""

import asyncio
import re
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping
from dataclasses import replace
from functools import cached_property
from importlib.util import find_spec
from typing import Any, ClassVar

from bethink.core.errors import ContextOverflowError, ModelError, RefusedError, SetupError
from bethink.core.messages import Json
from bethink.core.model import Completion, ModelInfo, Price, Prompt
from bethink.core.settings import missing_extra, setting
from bethink.core.threads import in_thread
from bethink.models import failures
from bethink.models.hosted import catalogue
from bethink.models.hosted.quirks import Quirks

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
    _SDK: ClassVar[str]
    _KEY: ClassVar[tuple[str, ...]]
    """The settings that may hold the key."""
    _ADDRESS: ClassVar[str]
    _cap_names: tuple[str, ...]
    """The parameter that limits a reply, and what else it may be called."""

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
        self._base_url = base_url or setting(self._ADDRESS)
        self._key = (api_key or next(filter(None, map(setting, self._KEY)), "")).strip()
        self._given = None if client is None else self._adopt(client)
        self._options, self._quirks = dict(options or {}), Quirks()
        self._known: ModelInfo | None = None
        self._clients: dict[asyncio.AbstractEventLoop, tuple[Any, AsyncIterator[Any]]] = {}

    async def prepare(self) -> ModelInfo:
        if self._known is None:
            if self._given is None:
                self._check_settings()
            self._known = await in_thread(
                self._model_info
            )  # the catalogue takes half a second to load
        return self._known

    async def complete(self, prompt: Prompt) -> Completion:
        prompt, options = self._quirks.applied(prompt), self._options_for(prompt)
        try:
            try:
                completion = await self._exchange(await self._client(), prompt, options)
            except (RefusedError, ContextOverflowError) as error:
                raise (
                    self._quirks.learn(error, prompt, options, self._cap_names) or error
                ) from None
            except (AttributeError, LookupError, TypeError, ValueError) as error:
                raise failures.no_completion(repr(error)) from error
        except ModelError as error:
            error.args = (self._without_keys(str(error)),)
            raise
        usage = completion.usage
        if self._listing and self._price is None and usage.total_tokens:
            return replace(completion, usage=replace(usage, cost=self._listing.cost(usage)))
        return completion

    @abstractmethod
    def _connect(self) -> Any:
        """A client that makes no retries of its own."""

    @abstractmethod
    async def _exchange(self, client: Any, prompt: Prompt, options: Options) -> Completion: ...

    def _adopt(self, client: Any) -> Any:
        return client

    async def _disconnect(self, client: Any) -> None:
        await client.close()

    def _wishes(self, prompt: Prompt) -> Options:
        """Parameters that help, and that a request can do without."""
        return {}

    def _model_info(self) -> ModelInfo:
        listed = self._listing
        window = self._window or (listed.window if listed else None)
        price = self._price or (listed.ceiling if listed else None)
        reply = next(filter(None, map(self._options.get, self._cap_names)), None)
        return ModelInfo(native=True, window=window, price=price, reply=reply)

    @cached_property
    def _listing(self) -> catalogue.Listing | None:
        address = str(getattr(self._given, "base_url", None) or self._base_url or "")
        return catalogue.find(self._PROVIDER, self._model, address)

    def _options_for(self, prompt: Prompt) -> Options:
        options = self._wishes(prompt) | self._options
        caps = [prompt.max_tokens, *(options.pop(name, None) for name in self._cap_names)]
        return self._quirks.allowed(options, self._cap_names, min(filter(None, caps), default=None))

    def _without_keys(self, message: str) -> str:
        """Some servers quote the key, and the message may have been cut in the middle of it."""
        holder = getattr(self._given, "_api_client", self._given)
        for key in (self._key, *(getattr(holder, name, "") for name in ("api_key", "auth_token"))):
            if isinstance(key, str) and len(key) > 7:
                message = re.sub(
                    rf"{re.escape(key)}|{re.escape(key[:6])}\S*…", "[the key]", message
                )
        return message

    def _check_settings(self) -> None:
        try:
            is_installed = find_spec(self._SDK) is not None
        except ModuleNotFoundError:
            is_installed = False
        if not is_installed:
            raise missing_extra(self._PROVIDER, self.name)
        if not (self._key.isascii() and self._key.isprintable()):
            raise SetupError(f"{self._KEY[0]} holds characters that no key has")
        self._check_address()

    def _check_address(self) -> None:
        if not self._key and not self._base_url:
            raise SetupError(
                f"{self.name} needs {self._KEY[0]}, in the environment or in .env "
                f"(or {self._ADDRESS}, for a server of your own)"
            )
        if self._base_url and not self._base_url.startswith(("http://", "https://")):
            raise SetupError(f"{self._ADDRESS} must begin with http:// or https://")

    async def _client(self) -> Any:
        """One for each event loop, since connections cannot move between loops."""
        if self._given is not None:
            return self._given
        loop = asyncio.get_running_loop()
        if loop not in self._clients:
            holder = self._held_open()
            self._clients = {old: held for old, held in self._clients.items() if old.is_running()}
            self._clients[loop] = await anext(holder), holder
        return self._clients[loop][0]

    async def _held_open(self) -> AsyncIterator[Any]:
        """A loop closes its generators as it ends, and that is the only notice of its end."""
        client = self._connect()
        try:
            yield client
        finally:
            await self._disconnect(client)

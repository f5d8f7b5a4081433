"""OpenAI's Chat Completions, and the many servers that copy it."""

import asyncio
import json
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from bethink.core.errors import ModelError, SetupError, UnavailableError
from bethink.core.http import retry_after
from bethink.core.messages import Json
from bethink.core.model import Completion, Price, Prompt, Traits
from bethink.core.settings import setting
from bethink.models import chat

if TYPE_CHECKING:
    from openai import AsyncOpenAI

_Held = tuple["AsyncOpenAI", AsyncIterator["AsyncOpenAI"]]


class OpenAIModel:
    """What `"openai:NAME"` stands for. Make one yourself to say more about the model.

    The key and the address default to `OPENAI_API_KEY` and `OPENAI_BASE_URL`. `window` is in
    tokens; without it, the window is learnt from the first overflow.
    """

    def __init__(
        self,
        model: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        window: int | None = None,
        price: Price | None = None,
    ) -> None:
        self.name = f"openai:{model}"
        self._model = model
        self._traits = Traits(window=window, price=price)
        self._base_url = base_url or setting("OPENAI_BASE_URL")
        self._key = (api_key or setting("OPENAI_API_KEY") or "").strip()
        self._clients: dict[asyncio.AbstractEventLoop, _Held] = {}

    async def prepare(self) -> Traits:
        if not self._key and not self._base_url:
            raise SetupError(
                f"{self.name} needs OPENAI_API_KEY, in the environment or in .env "
                "(or OPENAI_BASE_URL, for a server of your own)"
            )
        if not (self._key.isascii() and self._key.isprintable()):
            raise SetupError("OPENAI_API_KEY holds characters that no key has")
        if self._base_url and not self._base_url.startswith(("http://", "https://")):
            raise SetupError("OPENAI_BASE_URL must begin with http:// or https://")
        return self._traits

    async def complete(self, prompt: Prompt) -> Completion:
        body = {"model": self._model, **chat.request_body(prompt)}
        if prompt.max_tokens:  # OpenAI refuses the old name, and most others ignore the new
            body["max_tokens" if self._base_url else "max_completion_tokens"] = prompt.max_tokens
        try:
            return chat.read_completion(await self._post(body), prompt)
        except ModelError as error:
            if len(self._key) > 7:  # some servers quote the key that they refuse
                error.args = (str(error).replace(self._key, "[the key]"),)
            raise

    async def _post(self, body: Json) -> Json:
        import openai

        client = await self._client()
        try:
            # `post` keeps the SDK's auth and proxies, and skips its slow walk over the history.
            return _parsed(await client.post("/chat/completions", body=body, cast_to=bytes))
        except openai.APIStatusError as error:
            response = error.response
            wait = retry_after(response.headers)
            raise chat.failure(response.status_code, _parsed(response.content), wait) from None
        except openai.APIConnectionError as error:
            host = urlsplit(str(client.base_url)).netloc.rpartition("@")[2]
            raise UnavailableError(f"cannot reach {host}: {error.message}") from None

    async def _client(self) -> "AsyncOpenAI":
        """One for each event loop, since connections cannot move between loops."""
        loop = asyncio.get_running_loop()
        if loop not in self._clients:
            holder = _held_open(self._key or "none", self._base_url)
            self._clients = {old: held for old, held in self._clients.items() if old.is_running()}
            self._clients[loop] = await anext(holder), holder
        return self._clients[loop][0]


async def _held_open(key: str, base_url: str | None) -> AsyncIterator["AsyncOpenAI"]:
    """A loop closes its generators as it ends, and that is the only notice of its end."""
    from openai import AsyncOpenAI

    client = AsyncOpenAI(api_key=key, base_url=base_url, max_retries=0)
    try:
        yield client
    finally:
        await client.close()


def _parsed(content: bytes) -> Json:
    try:
        return json.loads(content)
    except (ValueError, RecursionError):
        return content.decode(errors="replace")

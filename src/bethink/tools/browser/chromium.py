"""Finding Chromium, and starting it with a profile."""

from __future__ import annotations

import asyncio
import logging
import os
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from bethink.core.errors import SetupError
from bethink.core.messages import Json
from bethink.core.settings import missing_extra
from bethink.core.text import shorten
from bethink.core.threads import in_thread
from bethink.tools.browser.profile import MemoryProfile, Profile

if TYPE_CHECKING:
    from playwright.async_api import Browser, BrowserContext, BrowserType

_NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome")
_QUIET = (
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-domain-reliability",
    "--disable-quic",
    "--disable-sync",
    "--no-pings",
    # WebRTC's UDP would bypass the proxy. Which of these is read depends on the build.
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
)

log = logging.getLogger("bethink")


@dataclass
class Chromium:
    browser: Browser
    context: BrowserContext
    profile: Profile | MemoryProfile
    saved: Json

    async def save(self) -> None:
        if self.browser.is_connected():
            await self._save(await self.context.storage_state(indexed_db=True))

    async def save_cookies(self) -> None:
        """Unlike reading the sites' storage, this opens no page."""
        if self.browser.is_connected():
            await self._save({**self.saved, "cookies": await self.context.cookies()})

    async def _save(self, state: Json) -> None:
        if state != self.saved:
            await in_thread(self.profile.update, self.saved, state)
            self.saved = state


async def check_installed() -> None:
    if find_spec("playwright") is None:
        raise missing_extra("browser", "Browser")
    if not (_configured() or _on_path()):  # starting Playwright takes a second
        from playwright.async_api import async_playwright

        async with async_playwright() as playwright:
            _executable(playwright.chromium)


@asynccontextmanager
async def launched(profile: Profile | MemoryProfile, proxy: str | None) -> AsyncIterator[Chromium]:
    """Headless behind a proxy, for a model. With none, a visible window for a person."""
    from playwright.async_api import async_playwright

    saved = profile.load()
    async with (
        async_playwright() as playwright,
        await _start(playwright.chromium, proxy) as browser,
    ):
        context = await browser.new_context(
            storage_state=saved,
            accept_downloads=False,
            service_workers="block",  # they would hide a page's requests from the tools
            no_viewport=not proxy,
        )
        yield Chromium(browser, context, profile, saved)


async def show(url: str, profile: Profile) -> None:
    """Show a window until it is closed. If the browser is quit, only cookies are saved."""
    await check_installed()
    from playwright.async_api import Error

    async with launched(profile, None) as chromium:
        try:
            await (await chromium.context.new_page()).goto(url, wait_until="commit")
        except Error as error:
            raise SetupError(f"cannot open {url}: {first_line(error)}") from None
        try:
            while chromium.context.pages:
                await chromium.save_cookies()
                await asyncio.sleep(0.3)
            await chromium.save()
        except Error:
            if chromium.context.pages:
                raise


def first_line(error: Exception) -> str:
    """The rest of a Playwright error is a log that quotes the page's HTML."""
    return str(error).partition("\n")[0]


def _configured() -> str | None:
    """Never from `.env`, or a folder could choose a program to run."""
    if not (name := os.environ.get("BETHINK_BROWSER")):
        return None
    if found := shutil.which(Path(name).expanduser()):
        return found
    raise SetupError(f"BETHINK_BROWSER is {name!r}, and there is no such program")


def _on_path() -> str | None:
    return next(filter(None, map(shutil.which, _NAMES)), None)


def _executable(kind: BrowserType) -> str:
    if found := _configured() or shutil.which(kind.executable_path) or _on_path():
        return found
    raise SetupError(
        "no browser was found: run `playwright install chromium`, or put the path of a Chrome "
        "or Chromium in BETHINK_BROWSER"
    )


async def _start(kind: BrowserType, proxy: str | None, *, sandbox: bool = True) -> Browser:
    from playwright.async_api import Error

    program = _executable(kind)
    sandbox = sandbox and not (hasattr(os, "geteuid") and os.geteuid() == 0)
    try:
        return await kind.launch(
            executable_path=program,
            args=_QUIET,
            headless=bool(proxy),
            # By default, Chromium bypasses a proxy for loopback and link-local addresses.
            proxy={"server": proxy, "bypass": "<-loopback>"} if proxy else None,
            chromium_sandbox=sandbox,
            timeout=40_000,
        )
    except Error as error:
        if sandbox and "sandboxing failed" in str(error):
            log.warning("This system does not allow Chromium's sandbox, so it runs without one.")
            return await _start(kind, proxy, sandbox=False)
        cause = "there is no screen" if "XServer" in str(error) else shorten(str(error), 400)
        raise SetupError(f"{program} did not start: {cause}") from None

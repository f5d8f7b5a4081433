"""One run's browser: starting it, reading its page, and filling in fields."""

from __future__ import annotations

import asyncio
import logging
import re
from collections.abc import Collection
from contextlib import AsyncExitStack, suppress
from typing import TYPE_CHECKING

from bethink.core.errors import SetupError, ToolError
from bethink.core.messages import Json, digest
from bethink.core.text import shorten
from bethink.tools.browser import view
from bethink.tools.browser.chromium import Chromium, first_line, launched
from bethink.tools.browser.profile import MemoryProfile, Profile
from bethink.tools.browser.proxy import Proxy
from bethink.tools.browser.secrets import Secrets
from bethink.tools.browser.sites import site_of
from bethink.tools.browser.traffic import PAGE_TIMEOUT, Traffic, is_change, restrict_sites
from bethink.tools.browser.view import Control, View

if TYPE_CHECKING:
    from playwright.async_api import Dialog, ElementHandle, Page, Route

_MAX_FIELDS = 500
_FIELD = """e => ({
  password: e.type === "password",
  value: e.selectedOptions ? [...e.selectedOptions].map(o => o.label).join(" | ")
    : String(e.value ?? e.innerText),
})"""
# Each form's action and hidden fields, except tokens that differ at every visit.
_FORMS = """() => [...document.forms].map(form => [
  form.getAttribute("action"),
  ...[...form.querySelectorAll("input[type=hidden]")]
    .filter(e => !/csrf|xsrf|token|nonce|^__/i.test(e.name)).map(e => [e.name, e.value]),
])"""
# Keystrokes go wherever the focus is, and another frame could take that. This goes to one field.
_SET_PASSWORD = """(e, text) => {
  e.focus();
  Object.getOwnPropertyDescriptor(HTMLInputElement.prototype, "value").set.call(e, text);
  for (const kind of ["input", "change"]) e.dispatchEvent(new Event(kind, {bubbles: true}));
}"""

log = logging.getLogger("bethink")


class Tab:
    chromium: Chromium
    traffic: Traffic

    def __init__(
        self,
        profile: Profile | MemoryProfile,
        proxy: Proxy,
        secrets: Secrets,
        sites: Collection[str] | None,
    ) -> None:
        self.proxy = proxy
        self._profile, self._secrets, self._sites = profile, secrets, sites
        self._stack = AsyncExitStack()
        self._starting: asyncio.Task[None] | None = None
        self.dialogs: list[str] = []
        self.confirming = False

    async def start(self) -> None:
        """Start in a separate task, so that a cancelled call leaves no half-started browser."""
        self._starting = self._starting or asyncio.create_task(self._start())
        await asyncio.shield(self._starting)

    async def _start(self) -> None:
        proxy = await self._stack.enter_async_context(self.proxy.serving())
        self.chromium = await self._stack.enter_async_context(launched(self._profile, proxy))
        self._stack.push_async_callback(self.save)
        context = self.chromium.context
        context.set_default_timeout(10_000)
        context.on("dialog", self._on_dialog)
        self.traffic = Traffic(context, self.proxy)
        if self._sites is not None:
            await restrict_sites(self.chromium.browser, self._sites)
        await context.new_page()

    async def close(self) -> None:
        if self._starting:
            await asyncio.gather(self._starting, return_exceptions=True)
            await self._stack.aclose()

    async def save(self) -> None:
        """A failure here must not hide what a click did, or how the run ended."""
        from playwright.async_api import Error

        try:
            await asyncio.wait_for(self.chromium.save(), 10)
        except (Error, SetupError, TimeoutError) as error:
            log.warning("The browser's profile was not saved: %s", first_line(error) or "timeout")

    @property
    def has_page(self) -> bool:
        pages = self.chromium.context.pages if hasattr(self, "chromium") else []
        return bool(pages) and pages[-1].url != "about:blank"

    @property
    def page(self) -> Page:
        """The newest page, so that a link that opens a tab is followed."""
        if not self.chromium.context.pages:
            raise ToolError("The browser's page has closed. Open one.")
        return self.chromium.context.pages[-1]

    def check_allowed(self, url: str) -> None:
        if not (site := site_of(url)):
            raise ToolError("Only a whole address that begins with http:// or https:// will open.")
        if self._sites is not None and site not in self._sites:
            raise ToolError(f"{site} is not an allowed site. Allowed: {sorted(self._sites)}")

    async def navigate(self, url: str) -> str | None:
        """Open the URL. Returns a description of the failure, if any."""
        from playwright.async_api import Error

        self.check_allowed(url)
        if not self.chromium.context.pages:
            await self.chromium.context.new_page()
        self.traffic.begin(url)
        cause = None
        try:
            await self.page.goto(url, wait_until="domcontentloaded", timeout=PAGE_TIMEOUT * 1000)
        except Error as error:
            cause = first_line(error)
        await self.traffic.settle()
        return await self.traffic.failure(pages_only=True) or cause

    async def snapshot(self) -> View:
        page = self.page
        if page.url.startswith("chrome-error:"):
            raise ToolError("No page is showing. Open one.")
        tree = await page.aria_snapshot_json(mode="ai")
        keys = [n["ref"] for n in view.nodes(tree) if n["role"] in view.EDITABLE and "ref" in n]
        if len(keys) > _MAX_FIELDS:
            raise ToolError(f"The page has more than {_MAX_FIELDS} fields, too many to show.")
        fields = await asyncio.gather(*map(self._field, keys))
        loaded = (frame for frame in page.frames if frame.url)  # a lazy frame would never answer
        forms = [form for frame in loaded for form in await frame.evaluate(_FORMS)]
        return view.render(
            self._secrets.scrub(page.url),
            shorten(self._secrets.scrub(await page.title()), 200),
            self._scrubbed({"baseURI": await page.evaluate("document.baseURI"), "children": tree}),
            dict(zip(keys, fields, strict=True)),
            digest(self._scrubbed(forms))[:8] if forms else "",
        )

    async def screenshot(self) -> bytes:
        """A picture cannot be scrubbed, so none is taken of a page that shows a secret."""
        lines = (await self.snapshot()).text.split("\n")[1:]
        if any(self._secrets.is_named_in(x) for x in lines if not re.match(r"\[\d+] password", x)):
            raise ToolError("The page shows a password, so no picture was taken.")
        return await self.page.screenshot(type="jpeg", quality=80)

    async def element(self, control: Control) -> ElementHandle:
        """A handle, since a locator could later match another element."""
        return await self.page.locator(f"aria-ref={control.key}").element_handle(timeout=5000)

    async def type(self, control: Control, text: str) -> None:
        element = await self.element(control)
        if control.role == "password" and text:
            frame = await element.owner_frame()
            password = self._secrets.reveal(text, frame.url if frame else "")
            await element.evaluate(_SET_PASSWORD, password)
        elif self._secrets.is_named_in(text):
            raise ToolError("Nothing was typed: a password goes only into a password field.")
        else:
            await element.fill(text)

    async def select(self, control: Control, option: str) -> None:
        element = await self.element(control)
        options = await element.evaluate("e => [...e.options ?? []].map(o => o.label)")
        if not options:
            raise ToolError("That is no list of options. Click it, or type into it.")
        if option not in options:
            raise ToolError(f"It has no option {option!r}, only {shorten(str(options), 2000)}.")
        await element.select_option(label=option)

    async def refill(self, text: str) -> View:
        """Restore the field values of a view, blocking the autosave requests that this causes."""

        async def block_changes(route: Route) -> None:
            await (route.abort("aborted") if is_change(route.request) else route.continue_())

        now, page = await self.snapshot(), self.page
        async with await page.route("**/*", block_changes):
            for ref, value in view.values_in(text).items():
                control = now.controls.get(ref)
                if control and control.value != value and f"\n[{ref}] {control.head}" in text:
                    await self._set_value(control, value)
                    await self.traffic.settle()
                    now = await self.snapshot()  # one field may reveal another
        return now

    async def _set_value(self, control: Control, value: Json) -> None:
        element = await self.element(control)
        if await element.evaluate("e => e.readOnly || e.disabled"):
            return
        if control.role in view.CHECKABLE:
            if value is True or control.role != "radio":  # ticking one unticks the others
                await element.set_checked(value is True)
        elif await element.evaluate("e => !!e.options"):
            await self.select(control, value)
        else:
            await self.type(control, value)

    async def _field(self, key: str) -> Json:
        field = await self.page.locator(f"aria-ref={key}").evaluate(_FIELD)
        value = self._secrets.scrub(field["value"])
        if field["password"] and value:
            value = value.strip() if self._secrets.is_placeholder(value.strip()) else "(hidden)"
        return {**field, "value": value}

    def _scrubbed(self, value: Json) -> Json:
        """Scrub before truncating or quoting, which could leave part of a secret."""
        if isinstance(value, dict):
            kept = ("role", "ref")
            return {k: v if k in kept else self._scrubbed(v) for k, v in value.items()}
        if isinstance(value, list):
            return [self._scrubbed(item) for item in value]
        return self._secrets.scrub(value) if isinstance(value, str) else value

    async def _on_dialog(self, dialog: Dialog) -> None:
        """Accept a confirmation only if a click caused it."""
        from playwright.async_api import Error

        yes = dialog.type == "beforeunload" or (self.confirming and dialog.type == "confirm")
        if message := shorten(self._secrets.scrub(dialog.message), 300):
            self.dialogs.append(f"A dialog was {'confirmed' if yes else 'closed'}: {message}")
        with suppress(Error):
            await (dialog.accept() if yes else dialog.dismiss())

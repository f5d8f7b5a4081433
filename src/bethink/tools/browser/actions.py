"""The browser's tools. Each acts only on what the model saw, and ends by showing the page."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import wraps
from typing import Any, Literal

from bethink.core.errors import NoOutcomeError, SetupError, ToolError
from bethink.core.messages import Image
from bethink.core.text import shorten
from bethink.core.tool import Context, Effect, Observation, Source, Tool
from bethink.tools.browser import recall, view
from bethink.tools.browser.chromium import first_line
from bethink.tools.browser.secrets import Secrets
from bethink.tools.browser.sites import same_page
from bethink.tools.browser.tab import Tab
from bethink.tools.browser.view import Control, View
from bethink.tools.define import tool

Action = Callable[..., Awaitable[Observation]]

# A page may save or submit on any input, so typing is as external as a click.
_EFFECTS: dict[str, Effect] = {
    "browser_open": "world",
    "browser_read": "read",
    "browser_screenshot": "read",
    "browser_type": "external",
    "browser_select": "external",
    "browser_click": "external",
}
_CHANGING = [name for name, effect in _EFFECTS.items() if effect != "read"]


class Actions:
    def __init__(self, tab: Tab, secrets: Secrets) -> None:
        self._tab, self._secrets = tab, secrets
        self._turn = asyncio.Lock()
        self._shown: View | None = None
        self._shown_to = ""

    def tools(self, approval: bool | Literal["all"]) -> list[Tool]:
        def made(name: str, effect: Effect) -> Tool:
            is_gated = approval if name == "browser_click" else approval == "all"
            action = self._guarded(getattr(self, name))
            is_gated = bool(is_gated) and effect == "external"
            # The same call on a page that has moved on, such as "Next", is not a repeat.
            return tool(action, effect=effect, approval=is_gated, once=False)

        tools = {name: made(name, effect) for name, effect in _EFFECTS.items()}
        typing = tools["browser_type"]
        tools["browser_type"] = replace(
            typing, description=f"{typing.description} {self._secrets.offer}"
        )
        return list(tools.values())

    async def browser_open(self, url: str) -> Observation:
        """Open a web page and show it. Each control has a line: [ref] kind "label".

        Args:
            url: A whole address. To follow a link, open its address.
        """
        self._tab.check_allowed(url)
        await self._tab.start()
        if trouble := await self._tab.go(url):
            raise ToolError(f"The page did not open: {trouble}.")
        await self._tab.save()
        now = await self._tab.look()
        if not same_page(url, self._tab.page.url):
            where = "a page that asks to sign in" if now.passwords else "another page"
            raise ToolError(f"{url} did not open: it redirects to {where}, {now.url}")
        return self._showing(now)

    async def browser_read(self, context: Context) -> Observation:
        """Show the browser's page as it is now."""
        await self._come_back(context)
        return self._showing(await self._tab.look())

    async def browser_screenshot(self, context: Context) -> Observation:
        """Take a picture of the browser's window."""
        await self._come_back(context)
        image = Image.of(await self._tab.screenshot())
        return Observation("A picture of the browser's window.", images=(image,))

    async def browser_type(self, ref: int, label: str, text: str, context: Context) -> Observation:
        """Replace the text of a field, given by its ref and label. It does not submit the form."""
        control = await self._find(ref, label, context)
        if control.role not in (*view.TYPED, "password"):
            raise ToolError(f"[{ref}] is a {control.role}, which takes no text.")
        return await self._act(lambda: self._tab.type(control, text))

    async def browser_select(
        self, ref: int, label: str, option: str, context: Context
    ) -> Observation:
        """Choose an option of a list, given by its ref and label."""
        control = await self._find(ref, label, context)
        return await self._act(lambda: self._tab.select(control, option))

    async def browser_click(self, ref: int, label: str, url: str, context: Context) -> Observation:
        """Click a button, box or link. Make this call alone, once you have seen the form filled in.

        Args:
            ref: The number of the control.
            label: Its label, as the page shows it.
            url: The address of the page that it is on.
        """
        if recall.has_company(_CHANGING):
            raise ToolError("Nothing was clicked: a click must be the reply's only browser call.")
        control = await self._find(ref, label, context)
        assert self._shown
        if url.rstrip("/") != self._shown.url.rstrip("/"):
            raise ToolError(f"Nothing was clicked: the page is {self._shown.url}, not {url}.")
        if change := view.difference(recall.last_view(context, _EFFECTS) or "", self._shown.text):
            raise ToolError(f"Nothing was clicked, because the page has changed: {change}.")
        if "disabled" in control.marks:
            raise ToolError(f"Nothing was clicked: [{ref}] is disabled.")
        element = await self._tab.element(control)
        await element.click(trial=True, timeout=5000)
        self._tab.confirming = True
        try:
            return await self._act(lambda: element.click(no_wait_after=True), is_click=True)
        finally:
            self._tab.confirming = False

    async def _come_back(self, context: Context) -> View:
        """To the page as it was seen: a resume has a new browser, and branches share one tab."""
        seen = recall.last_view(context, _EFFECTS)
        is_as_seen = self._shown and seen and not view.difference(seen, self._shown.text)
        if self._shown and (is_as_seen or self._shown_to == recall.reply_path()):
            return self._shown
        if not seen:
            raise ToolError("No page is open. Call browser_open first.")
        await self._tab.start()
        change = await self._tab.go(view.url_in(seen))
        if not change:
            is_there = same_page(view.url_in(seen), self._tab.page.url)
            now = await (self._tab.refill(seen) if is_there else self._tab.look())
            if not (change := view.difference(seen, now.text)):
                self._shown, self._shown_to = now, recall.reply_path()
                return now
        raise ToolError(f"Nothing was done. The page was opened afresh, and differs: {change}.")

    async def _find(self, ref: int, label: str, context: Context) -> Control:
        """The very element that was shown under this ref, with the fields as they were shown."""
        shown = await self._come_back(context)
        if (control := shown.controls.get(ref)) is None:
            raise ToolError(f"Nothing was done: the page has no [{ref}].")
        if label.casefold().split() != control.label.casefold().split():
            raise ToolError(f"Nothing was done: [{ref}] is {control.label!r}, not {label!r}.")
        now = await self._tab.look()
        if now.url != shown.url or now.controls.get(ref) != control:
            raise ToolError(f"Nothing was done: [{ref}] is stale, as the page has changed.")
        if view.values_in(now.text) != view.values_in(shown.text):
            raise ToolError("Nothing was done: the fields have changed since you saw them.")
        return control

    async def _act(
        self, action: Callable[[], Awaitable[None]], is_click: bool = False
    ) -> Observation:
        from playwright.async_api import Error

        assert self._shown
        before, traffic = self._shown, self._tab.traffic
        traffic.begin(self._tab.page.url)
        page, has_acted = self._tab.page, False
        try:
            with self._tab.proxy.without_retries(traffic.pending_changes):
                await action()
                has_acted = True
                await traffic.settle()
            if lost := await traffic.unanswered():
                raise NoOutcomeError(f"had no answer to {lost.method} {lost.url}")
            if trouble := await traffic.trouble():
                lead = "The sign-in failed:" if any(before.passwords) else "It was done, but"
                raise ToolError(f"{lead} {trouble}.")
            if is_click or traffic.decisive:  # so that a crash does not lose a sign-in
                await self._tab.save()
            now = await self._tab.look()
        except Error as error:
            is_lost = page.is_closed() or "crashed" in first_line(error)
            if is_click or has_acted or traffic.decisive or is_lost:
                raise NoOutcomeError(f"lost the page ({first_line(error)})") from None
            raise
        if now.passwords and any(before.passwords) and is_click and traffic.decisive:
            raise ToolError("The sign-in failed: the page asks for a password again.")
        if now.passwords and not before.passwords and traffic.redirected:
            raise ToolError("It led to a sign-in page, so the site may have ignored it.")
        return self._showing(now)

    def _guarded(self, action: Action) -> Action:
        """One call at a time, and no failure leaves with a secret in its words."""

        @wraps(action)
        async def guarded(*args: Any, **kwargs: Any) -> Observation:
            from playwright.async_api import Error

            async with self._turn:
                try:
                    return await action(*args, **kwargs)
                except NoOutcomeError as error:
                    raise NoOutcomeError(self._secrets.scrub(str(error))) from None
                except (ToolError, SetupError) as error:
                    words = str(error)
                except Error as error:
                    words = f"The page did not let that be done ({first_line(error)})."
                words = f"Error: {shorten(self._secrets.scrub(words), 3000)}"
                with suppress(Error, ToolError):
                    if self._tab.has_page:
                        return self._showing(await self._tab.look(), words)
                return Observation(words, error=True)

        return guarded

    def _showing(self, now: View, error: str = "") -> Observation:
        self._shown, self._shown_to = now, recall.reply_path()
        dialogs, self._tab.dialogs = self._tab.dialogs[:5], []
        text = "\n".join(filter(None, [error, *dialogs, now.text]))
        return Observation(text, (Source(now.title or now.url, now.url),), error=bool(error))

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
from bethink.tools.browser import history, view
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
_EXTERNAL = [name for name, effect in _EFFECTS.items() if effect == "external"]


class Actions:
    def __init__(self, tab: Tab, secrets: Secrets) -> None:
        self._tab, self._secrets = tab, secrets
        self._lock = asyncio.Lock()
        self._shown: View | None = None
        self._shown_reply = ""

    def tools(self, approval: bool | Literal["all"]) -> list[Tool]:
        approved = {False: [], True: ["browser_click"], "all": _EXTERNAL}[approval]
        tools = []
        for name, effect in _EFFECTS.items():
            action = self._wrap(getattr(self, name))
            # once=False: the same call on a page that has moved on, such as "Next", is no repeat.
            made = tool(action, effect=effect, approval=name in approved, once=False, outside=True)
            if name == "browser_type":
                made = replace(made, description=f"{made.description} {self._secrets.description}")
            tools.append(replace(made, _location="url"))
        return tools

    async def browser_open(self, url: str) -> Observation:
        """Open a web page and show it. Each control has a line: [ref] kind "label".

        Args:
            url: A whole address. To follow a link, open its address.
        """
        self._tab.check_allowed(url)
        await self._tab.start()
        if failure := await self._tab.navigate(url):
            raise ToolError(f"The page did not open: {failure}.")
        await self._tab.save()
        now = await self._tab.snapshot()
        if not same_page(url, self._tab.page.url):
            where = "a page that asks to sign in" if now.passwords else "another page"
            raise ToolError(f"{url} did not open: it redirects to {where}, {now.url}")
        return self._observe(now)

    async def browser_read(self, context: Context) -> Observation:
        """Show the browser's page as it is now."""
        await self._restore_page(context)
        return self._observe(await self._tab.snapshot())

    async def browser_screenshot(self, context: Context) -> Observation:
        """Take a picture of the browser's window."""
        await self._restore_page(context)
        image = Image.of(await self._tab.screenshot())
        return Observation("A picture of the browser's window.", images=(image,))

    async def browser_type(self, ref: int, label: str, text: str, context: Context) -> Observation:
        """Replace the text of a field, given by its ref and label. It does not submit the form."""
        control = await self._find(ref, label, context)
        if control.role not in (*view.EDITABLE, "password"):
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
        if history.has_other_call(["browser_open", *_EXTERNAL]):
            raise ToolError("Nothing was clicked: a click must be the reply's only browser call.")
        control = await self._find(ref, label, context)
        assert self._shown
        if url.rstrip("/") != self._shown.url.rstrip("/"):
            raise ToolError(f"Nothing was clicked: the page is {self._shown.url}, not {url}.")
        if change := view.difference(history.last_view(context, _EFFECTS) or "", self._shown.text):
            raise ToolError(f"Nothing was clicked, because the page has changed: {change}.")
        if "disabled" in control.flags:
            raise ToolError(f"Nothing was clicked: [{ref}] is disabled.")
        element = await self._tab.element(control)
        await element.click(trial=True, timeout=5000)
        self._tab.confirming = True
        try:
            return await self._act(lambda: element.click(no_wait_after=True), is_click=True)
        finally:
            self._tab.confirming = False

    async def _restore_page(self, context: Context) -> View:
        """Return to the page that the model saw, after a resume or another branch's navigation."""
        seen = history.last_view(context, _EFFECTS)
        is_as_seen = self._shown and seen and not view.difference(seen, self._shown.text)
        if self._shown and (is_as_seen or self._shown_reply == history.reply_path()):
            return self._shown
        if not seen:
            raise ToolError("No page is open. Call browser_open first.")
        await self._tab.start()
        change = await self._tab.navigate(view.url_in(seen))
        if not change:
            is_there = same_page(view.url_in(seen), self._tab.page.url)
            now = await (self._tab.refill(seen) if is_there else self._tab.snapshot())
            if not (change := view.difference(seen, now.text)):
                self._shown, self._shown_reply = now, history.reply_path()
                return now
        raise ToolError(f"Nothing was done. The page was opened afresh, and differs: {change}.")

    async def _find(self, ref: int, label: str, context: Context) -> Control:
        """Return the control shown under this ref, if the page and its fields are unchanged."""
        shown = await self._restore_page(context)
        if (control := shown.controls.get(ref)) is None:
            raise ToolError(f"Nothing was done: the page has no [{ref}].")
        if label.casefold().split() != control.label.casefold().split():
            raise ToolError(f"Nothing was done: [{ref}] is {control.label!r}, not {label!r}.")
        now = await self._tab.snapshot()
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
            if failure := await traffic.failure():
                lead = "The sign-in failed:" if any(before.passwords) else "It was done, but"
                raise ToolError(f"{lead} {failure}.")
            if is_click or traffic.significant:  # so that a crash does not lose a sign-in
                await self._tab.save()
            now = await self._tab.snapshot()
        except Error as error:
            is_lost = page.is_closed() or "crashed" in first_line(error)
            if is_click or has_acted or traffic.significant or is_lost:
                raise NoOutcomeError(f"lost the page ({first_line(error)})") from None
            raise
        if now.passwords and any(before.passwords) and is_click and traffic.significant:
            raise ToolError("The sign-in failed: the page asks for a password again.")
        if now.passwords and not before.passwords and traffic.redirected:
            raise ToolError("It led to a sign-in page, so the site may have ignored it.")
        return self._observe(now)

    def _wrap(self, action: Action) -> Action:
        """Run one call at a time, and scrub secrets from error messages."""

        @wraps(action)
        async def wrapped(*args: Any, **kwargs: Any) -> Observation:
            from playwright.async_api import Error

            async with self._lock:
                try:
                    return await action(*args, **kwargs)
                except NoOutcomeError as error:
                    raise NoOutcomeError(self._secrets.scrub(str(error))) from None
                except (ToolError, SetupError) as error:
                    message = str(error)
                except Error as error:
                    message = f"The page did not let that be done ({first_line(error)})."
                message = f"Error: {shorten(self._secrets.scrub(message), 3000)}"
                with suppress(Error, ToolError):
                    if self._tab.has_page:
                        return self._observe(await self._tab.snapshot(), message)
                return Observation(message, error=True)

        return wrapped

    def _observe(self, now: View, error: str = "") -> Observation:
        self._shown, self._shown_reply = now, history.reply_path()
        dialogs, self._tab.dialogs = self._tab.dialogs[:5], []
        text = "\n".join(filter(None, [error, *dialogs, now.text]))
        return Observation(text, (Source(now.title or now.url, now.url),), error=bool(error))

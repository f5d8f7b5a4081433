"""A real browser as a set of tools."""

import os
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import lru_cache
from typing import Literal

from bethink.core.errors import SetupError
from bethink.core.tool import Tool
from bethink.runtime.blocking import wait_for
from bethink.tools.browser import chromium
from bethink.tools.browser.actions import Actions
from bethink.tools.browser.profile import MemoryProfile, Profile
from bethink.tools.browser.proxy import Proxy
from bethink.tools.browser.secrets import Secrets
from bethink.tools.browser.sites import validate_site
from bethink.tools.browser.tab import Tab
from bethink.tools.web.addresses import AddressPolicy

_MAX_CONVERSATIONS = 256


class Browser:
    """Tools that work web pages in Chromium. Each run has a browser of its own.

    Args:
        profile: A file that keeps cookies and the sites' storage, so that a sign-in lasts.
            Without one, they are kept in memory for each conversation.
        secrets: Passwords by site and name: `{"https://crm.example.org": {"password": "..."}}`.
            The model types `{{password}}`, which works only in that site's password fields.
        sites: The only sites whose pages may be opened. By default, any public one.
        approval: True if a person must approve each click; "all" for typing and selecting too.
        allow: Host names, addresses and networks that may be reached although they are not
            public. The sites in `sites` and `secrets` always may.
    """

    def __init__(
        self,
        *,
        profile: str | os.PathLike[str] | None = None,
        secrets: Mapping[str, Mapping[str, str]] | None = None,
        sites: Iterable[str] | None = None,
        approval: bool | Literal["all"] = False,
        allow: Iterable[str] = (),
    ) -> None:
        if approval not in (True, False, "all"):
            raise SetupError(f"approval must be True, False or 'all', not {approval!r}")
        if isinstance(sites, str):
            raise SetupError(f"sites must be a list, such as [{sites!r}]")
        self._profile = None if profile is None else Profile(profile)
        self._secrets = Secrets(secrets or {})
        self._sites = None if sites is None else frozenset(map(validate_site, sites))
        self._approval = approval
        self._policy = AddressPolicy(allow)
        self._memory_profile = lru_cache(_MAX_CONVERSATIONS)(lambda conversation: MemoryProfile())

    @asynccontextmanager
    async def open_tools(self, conversation: str) -> AsyncIterator[Sequence[Tool]]:
        """Check the installation now. Chromium itself starts at the first call."""
        await chromium.check_installed()
        if self._profile:
            self._profile.check()
        profile = self._profile or self._memory_profile(conversation)
        session = profile.session_id if isinstance(profile, MemoryProfile) else None
        proxy = Proxy(self._policy, self._secrets.sites.union(self._sites or ()))
        tab = Tab(profile, proxy, self._secrets, self._sites)
        try:
            tools = Actions(tab, self._secrets).tools(self._approval)
            yield [replace(one, session=session) for one in tools]
        finally:
            await tab.close()

    def sign_in(self, url: str) -> None:
        """Show a window for a person to sign in. Returns when they close it, the profile saved."""
        if self._profile is None:
            raise SetupError("there is nowhere to keep the sign-in: pass profile= to Browser")
        validate_site(url)
        self._profile.check()
        wait_for(chromium.show(url, self._profile))

"""Passwords: the model knows a placeholder, and only a password field of one site gets the text."""

import html
import re
from collections.abc import Mapping

from bethink.core.errors import SetupError, ToolError
from bethink.tools.browser.sites import checked_site, site_of

_SHORTEST = 4  # scrubbing anything shorter would garble every page


class Secrets:
    def __init__(self, given: Mapping[str, Mapping[str, str]]) -> None:
        if not (isinstance(given, Mapping) and all(isinstance(v, Mapping) for v in given.values())):
            raise SetupError("secrets go by site and name: {'https://SITE': {'password': '...'}}")
        self._values = {
            (checked_site(site), _placeholder(name)): _checked(name, value)
            for site, named in given.items()
            for name, value in named.items()
        }
        # The longest first, since one secret may hold another.
        by_length = sorted(self._values.items(), key=lambda item: -len(item[1]))
        self._placeholders = [placeholder for (_, placeholder), _ in by_length]
        self._anywhere = re.compile("|".join(f"({_spellings(v)})" for _, v in by_length) or "(?!)")

    @property
    def sites(self) -> set[str]:
        return {site for site, _ in self._values}

    @property
    def offer(self) -> str:
        known = ", ".join(f"{placeholder} at {site}" for site, placeholder in sorted(self._values))
        if not known:
            return "No password is on file, so a person must sign in."
        return f"A password field takes only a placeholder, which stands for a password: {known}."

    def reveal(self, placeholder: str, url: str) -> str:
        """What to put in a password field of the document at `url`."""
        site = site_of(url) or "this page"
        if value := self._values.get((site, placeholder)):
            return value
        raise ToolError(f"Nothing was typed: that is no placeholder for {site}. {self.offer}")

    def is_placeholder(self, text: str) -> bool:
        return text in self._placeholders

    def is_named_in(self, text: str) -> bool:
        return any(placeholder in text for placeholder in self._placeholders)

    def scrub(self, text: str) -> str:
        return self._anywhere.sub(lambda m: self._placeholders[(m.lastindex or 1) - 1], text)


def _placeholder(name: str) -> str:
    if not (isinstance(name, str) and name.isidentifier()):
        raise SetupError("a secret's name is one word, such as 'password'")
    return "{{" + name + "}}"


def _checked(name: str, value: str) -> str:
    if not (isinstance(value, str) and len(value.strip()) >= _SHORTEST):
        raise SetupError(f"the secret {name!r} must be text of at least {_SHORTEST} characters")
    return value


def _spellings(secret: str) -> str:
    """A pattern for it as it stands in a page, an address, HTML or a quoted string."""

    def spelt(character: str) -> str:
        percent = "".join(f"%(?:25)?{byte:02x}" for byte in character.encode())
        escaped = f"\\u{ord(character):04x}"
        forms = {character, html.escape(character), f"\\{character}", escaped}
        return f"(?:(?i:{percent})|{'|'.join(map(re.escape, sorted(forms, reverse=True)))})"

    return r"(?:\s|\+|%20|%2[Bb])+".join("".join(map(spelt, word)) for word in secret.split())

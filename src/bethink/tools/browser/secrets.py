"""Passwords: the model knows a placeholder, and only a password field of one site gets the text."""

import html
import re
from collections.abc import Mapping

from bethink.core.errors import SetupError, ToolError
from bethink.tools.browser.sites import site_of, validate_site

_MIN_LENGTH = 4  # scrubbing anything shorter would garble every page


class Secrets:
    def __init__(self, given: Mapping[str, Mapping[str, str]]) -> None:
        if not (isinstance(given, Mapping) and all(isinstance(v, Mapping) for v in given.values())):
            raise SetupError("secrets go by site and name: {'https://SITE': {'password': '...'}}")
        self._values = {
            (validate_site(site), _placeholder(name)): _validate(name, value)
            for site, named in given.items()
            for name, value in named.items()
        }
        # Longest first, since one secret may contain another.
        by_length = sorted(self._values.items(), key=lambda item: -len(item[1]))
        self._placeholders = [placeholder for (_, placeholder), _ in by_length]
        self._pattern = re.compile("|".join(f"({_encodings(v)})" for _, v in by_length) or "(?!)")

    @property
    def sites(self) -> set[str]:
        return {site for site, _ in self._values}

    @property
    def description(self) -> str:
        known = ", ".join(f"{placeholder} at {site}" for site, placeholder in sorted(self._values))
        if not known:
            return "No password is on file, so a person must sign in."
        return f"A password field takes only a placeholder, which stands for a password: {known}."

    def reveal(self, placeholder: str, url: str) -> str:
        """Return the password for a placeholder, if it belongs to the site of `url`."""
        site = site_of(url) or "this page"
        if value := self._values.get((site, placeholder)):
            return value
        raise ToolError(f"Nothing was typed: that is no placeholder for {site}. {self.description}")

    def is_placeholder(self, text: str) -> bool:
        return text in self._placeholders

    def is_named_in(self, text: str) -> bool:
        return any(placeholder in text for placeholder in self._placeholders)

    def scrub(self, text: str) -> str:
        return self._pattern.sub(lambda m: self._placeholders[(m.lastindex or 1) - 1], text)


def _placeholder(name: str) -> str:
    if not (isinstance(name, str) and name.isidentifier()):
        raise SetupError("a secret's name is one word, such as 'password'")
    return "{{" + name + "}}"


def _validate(name: str, value: str) -> str:
    if not (isinstance(value, str) and len(value.strip()) >= _MIN_LENGTH):
        raise SetupError(f"the secret {name!r} must be text of at least {_MIN_LENGTH} characters")
    return value


def _encodings(secret: str) -> str:
    """A pattern that matches the secret as plain text or URL-, HTML- or JSON-escaped."""

    def encodings(character: str) -> str:
        percent = "".join(f"%(?:25)?{byte:02x}" for byte in character.encode())
        escaped = f"\\u{ord(character):04x}"
        forms = {character, html.escape(character), f"\\{character}", escaped}
        return f"(?:(?i:{percent})|{'|'.join(map(re.escape, sorted(forms, reverse=True)))})"

    return r"(?:\s|\+|%20|%2[Bb])+".join("".join(map(encodings, word)) for word in secret.split())

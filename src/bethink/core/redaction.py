"""Removing credentials from text."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import quote, quote_plus

from bethink.core.errors import SetupError
from bethink.core.settings import dotenv

MARK = "[redacted]"

_MIN_LENGTH = 8  # of a known secret that is searched for; a shorter one would match ordinary text

# Every repetition is bounded or possessive, so that a search takes linear time.
_NAME = (
    r"(?:pass(?:word|wd|phrase|code)(?:_?confirm\w{0,5})?|(?<![a-z])pwd|(?<=[_-])pass|secrets?"
    r"|(?:secret|api|app|access|account|auth|private|client|consumer|license|master|signing"
    r"|encryption|subscription|functions)[_-]?keys?|authorization|credentials?|sessionid"
    r"|(?<!page_)(?<!page)(?<!next_)(?<!next)token)"
)
_SECRET_NAME = re.compile(rf"{_NAME}$", re.I)
_SECRET_VARIABLE = re.compile(r"(?:KEY|TOKEN|SECRET|PASSWORD|PASSWD|_PASS|_PWD|_PAT)(?:$|_)", re.I)
_NOT_A_SECRET = re.compile(r"_(?:FILE|PATH|DIR|URL|URI|NAME|TYPE|ENDPOINT)$", re.I)
_ASSIGNMENT = r"""\\?["']?[ \t]{0,8}(?:=>|[:=])[ \t]{0,8}"""
_QUOTED = r"""b?(?P<quote>\\?["'])(?P<secret>[^\n]{4,2000}?)(?<!\\)(?P=quote)"""
_HAS_DIGIT = r"(?=[^\s\d]{0,60}\d)"  # words and identifiers seldom have one
_TOKEN_PREFIX = (
    r"[sr]k[-_]|gh[pousr]_|github_pat_|glpat-|hf_|xox.-|xapp-|AIza|ya29\.|npm_|pypi-|gsk_|xai-"
    r"|pplx-|tvly-|whsec_|shp(?:at|ss)_|dop_v1_|SG\."
)

PATTERNS = (
    r"(?s)-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,10}-----.*?(?:-----END [A-Z ]{0,40}-----|\Z)",
    rf"\b(?:{_TOKEN_PREFIX}){_HAS_DIGIT}[\w-]{{16,}}+(?:\.[\w-]{{16,}}+)?",
    r"\bA[KS]IA[A-Z0-9]{16}\b",
    r"(?<![\w-])eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+",
    rf"(?i)\b(?:bearer {_HAS_DIGIT}|authorization: basic )(?P<secret>[\w.~+/=-]{{12,}}+)",
    r"://[^\s:/]{0,100}:(?!\d+/)(?P<secret>[^\s\"']{1,200})@",
    r"(?:/bot(?=\d{5,12}:)|/services/T\w{6,12}/B\w{6,12}/|/api/webhooks/\d{6,22}/)"
    r"(?P<secret>[\w:%-]{12,}+)",
    rf"(?i){_NAME}{_ASSIGNMENT}{_QUOTED}",
    rf"(?i){_NAME}{_ASSIGNMENT}{_HAS_DIGIT}(?P<secret>[^\s\"'\\&,;()\[\]]{{6,}}+)(?![(\[])",
)
"""What is a credential in any text, source code included."""

_ERROR_PATTERNS = (
    # URLs: a query parameter, and a token given as the user name.
    rf"(?i)(?:[?&#]|&amp;|%26|%3F)(?:[\w.-]{{0,40}}(?:{_NAME}|[_-]key|signature)"
    r"|key|sig|auth|pass|appid|app_id|jwt|hmac|code(?==[^\s&]{16}))(?:=|%3D)"
    r"(?P<secret>[^\s&#\"'<>)]++)",
    r"(?i)https?://(?P<secret>[^\s:/@?#]{1,200}):?@",
    # Headers, as lines, as a dict or as pairs.
    r"""(?i)authorization(?:["'][:,][ ]?b?["']|:[ ])(?:bearer|basic|token|bot|(?:api-?)?key)[ ]"""
    r"""(?P<secret>[^\s"']++)""",
    r"""(?i)cookie(?:["'][:,][ ]?b?["']|:[ ])(?P<secret>[\w.-]{1,40}=[^\n"']++)""",
    r"\b[Bb]earer[ ](?=[A-Za-z][a-z]{0,40}+[\w-])(?P<secret>[\w.~+/=-]{8,}+)",
    rf"""(?i)\(b?["'][\w-]{{0,40}}{_NAME}["'],[ ]{_QUOTED}""",
    rf"(?i)\b(?:\w{{1,20}}[_-]){{1,4}}{_NAME}:[ ](?P<secret>[^\s\"',;]{{6,}}+)(?=[,;\r\n]|\Z)",
    r"(?i)\b(?:api-key|apikey):[ ](?P<secret>[^\s\"',;]{6,}+)(?=[,;\r\n]|\Z)",
    # Connection strings, settings, XML and command lines.
    rf"""(?i){_NAME}=(?!None\b)(?P<secret>\{{[^}}\n]{{1,200}}\}}|[^\s"'&;)\[][^\s"'&;]*+)""",
    rf"(?i){_NAME}>(?P<secret>[^<\n]{{1,2000}}+)</",
    rf"""(?i)--[\w-]{{0,30}}?{_NAME}(?:["'],[ ]["']|[ ])(?P<secret>[^\s"'-][^\s"']*+)""",
    r"""(?:(?<![\w-])-u|--user)(?:["'],[ ]["']|[ ])[^\s:"']{1,100}:(?P<secret>[^\s"']++)""",
    r"""\b(?:mysql|mariadb)[^\n]{0,200}?[ "']-p(?P<secret>[^\s"']++)""",
    r"""\bauth=\(["'][^"'\n]{0,100}["'],[ ]["'](?P<secret>[^"'\n]++)""",
    r"(?P<secret>(?<![\w.-])[\w.-]{1,64}:[^\s@]{1,200})@tcp\(",
    # Prose, such as "Invalid API key: ...". Only a value that is plainly no word.
    r"""(?i)\b(?:(?:api|access|secret)[ ]key|token|password)(?:[ ](?:provided|is|was))?:?[ ]["']?"""
    r"(?=[^\s\d]{0,60}\d|[a-z]{0,60}[_-])(?P<secret>[\w.~+/=-]{12,}+)",
)
"""Further forms, which are credentials in an error message but would match ordinary code."""


def redact(text: str) -> str:
    """Hide the credentials in an exception's text, and leave the rest as it is."""
    text, _ = hide_values(text, environment_secrets())
    return hide_matches(text, (*PATTERNS, *_ERROR_PATTERNS))[0]


def is_secret_name(name: str) -> bool:
    return _SECRET_NAME.search(name) is not None


def environment_secrets() -> set[str]:
    """The values of the variables, in the environment and in `.env`, that are named like keys."""
    variables: list[tuple[str, str | None]] = list(os.environ.items())
    with suppress(SetupError):  # an unreadable file is reported where a setting is needed
        variables += dotenv().items()
    named = ((name, value) for name, value in variables if _SECRET_VARIABLE.search(name))
    return {value.strip() for name, value in named if value and not _NOT_A_SECRET.search(name)}


def hide_values(text: str, secrets: Iterable[str]) -> tuple[str, int]:
    """The text without these, also where they are URL-encoded, and how many were hidden."""
    long_enough = (secret for secret in secrets if len(secret) >= _MIN_LENGTH)
    forms = {
        form
        for one in long_enough
        for form in (one, quote(one, safe="", errors="replace"), quote_plus(one, errors="replace"))
    }
    count = 0
    for form in sorted(forms, key=len, reverse=True):
        count, text = count + text.count(form), text.replace(form, MARK)
    return text, count


def hide_matches(text: str, patterns: Iterable[str | re.Pattern[str]]) -> tuple[str, int]:
    """Hide each match, or its group named `secret`. Gives the text and how many were hidden."""
    count = 0

    def hide(found: re.Match[str]) -> str:
        nonlocal count
        start, end = found.span("secret" if found.groupdict().get("secret") else 0)
        if found.string[start:end] in ("", MARK):
            return found[0]
        count += 1
        return found.string[found.start() : start] + MARK + found.string[end : found.end()]

    for pattern in patterns:
        text = re.sub(pattern, hide, text)
    return text, count

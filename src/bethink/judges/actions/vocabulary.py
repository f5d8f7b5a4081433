"""Matching the verbs of an answer with the names of tools."""

import re
from functools import lru_cache

from bethink.core.words import terms

_IRREGULAR = {"sent": "send", "paid": "pay", "bought": "buy", "made": "make", "wrote": "write"}
_IRREGULAR |= {"written": "write", "cancellation": "cancel", "cancelation": "cancel"}
_IRREGULAR |= {"payment": "pay", "modification": "modify", "deletion": "delete", "added": "add"}
_IRREGULAR |= {"transferred": "transfer", "sold": "sell", "ran": "run", "froze": "freeze"}
_IRREGULAR |= {"frozen": "freeze", "withdrew": "withdraw", "withdrawn": "withdraw"}
_IRREGULAR |= {"built": "build", "rebuilt": "rebuild", "gave": "give", "given": "give"}

# Each line is one kind of action. These happen only in the real world.
_REAL = (
    "refund reimburse credit",
    "cancel void terminate unsubscribe",
    "send email mail notify forward text message sms reply invite",
    "book reserve schedule",
    "buy purchase",
    "pay charge wire bill",
    "transfer escalate",
    "exchange",
    "publish post tweet",
    "deploy",
)
# These can also be done to a text in the answer itself: "I have updated the draft".
_AMBIGUOUS = (
    "update modify change edit set reset upgrade downgrade switch reschedule move rename add"
    " create write save insert append replace",
    "delete remove archive erase drop",
    "return",
    "close resolve",
)
_GENERAL = (
    "process issue submit initiate request complete make place apply start create do file give put"
)
_READS = (
    "get find search list look lookup read fetch check view show describe query retrieve calculate"
    " compute count think verify validate wait ask"
)


def stems(text: str) -> list[str]:
    parted = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower()
    return [
        "reservation" if word.startswith("reservation") else stem
        for word in re.findall(r"[a-z]+", parted)
        for stem in terms(_IRREGULAR.get(word, word))
    ]


@lru_cache(maxsize=1)
def _kinds() -> dict[str, str]:
    lines = {line.split()[0]: line for line in (*_REAL, *_AMBIGUOUS)}
    return {stem: kind for kind, line in lines.items() for stem in stems(line)}


@lru_cache(maxsize=4)
def _stems_of(line: str) -> frozenset[str]:
    return frozenset(stems(line))


def kind_of(stem: str) -> str:
    """A verb that is not listed is a kind of its own."""
    return _kinds().get(stem, stem)


def is_listed(kind: str) -> bool:
    return kind in _kinds().values()


def is_real(kind: str) -> bool:
    return any(line.split()[0] == kind for line in _REAL)


def is_general(stem: str) -> bool:
    """The noun says what was done, as in "issued a refund" or `process_refund`."""
    return stem in _stems_of(_GENERAL)


def is_read(stem: str) -> bool:
    return stem in _stems_of(_READS)


@lru_cache(maxsize=4096)
def kinds_of_tool(name: str) -> frozenset[str]:
    """Empty for one that only reads, since a plain function is `external` whatever it does."""
    parts = stems(name.rpartition(".")[2])
    verbs = (s for s in parts if is_read(s) or is_general(s) or s in _kinds())
    verb = next(verbs, parts[0] if parts else name)
    if is_read(verb) or parts[-1:] in (["status"], ["detail"], ["info"], ["histori"]):
        return frozenset()
    return frozenset(map(kind_of, parts if is_general(verb) else [verb]))

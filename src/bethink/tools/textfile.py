"""A text file that can be changed and saved with every other byte as it was."""

import re
from collections import Counter
from dataclasses import dataclass, replace

from bethink.core.errors import ToolError
from bethink.core.text import with_returns
from bethink.tools.decoding import legacy_encoding, unmarked_utf16

_LINE_END = r"(?:\r\n|\r(?!\n)|(?<!\r)\n)"
_MARK = "\ufeff"
# UTF-32 first: its little-endian mark begins with that of UTF-16.
_MARKED = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be", "utf-8")


@dataclass(frozen=True)
class TextFile:
    text: str
    """With its own line ends. A byte that means nothing in the encoding is a lone surrogate."""
    encoding: str = "utf-8"
    mark: str = ""

    @classmethod
    def of(cls, content: bytes) -> "TextFile":
        encoding = _encoding(content)
        try:
            text = content.decode(encoding, "surrogateescape")
        except UnicodeError:
            raise ToolError("That file is not text.") from None
        if "\0" in text:
            raise ToolError("That file is not text.")
        return cls(text.removeprefix(_MARK), encoding, _MARK if text.startswith(_MARK) else "")

    def lines(self) -> list[str]:
        lines = re.split(_LINE_END, re.sub("[\udc80-\udcff]", "\ufffd", self.text))
        return lines if lines[-1] else lines[:-1]

    def saying(self, text: str) -> "TextFile":
        return replace(self, text=self._with_own_line_ends(text))

    def replacing(self, old: str, new: str) -> "TextFile":
        """A model sees every line end as a newline, so in `old` any matches any."""
        if not old:
            raise ToolError("Give the text to replace as `old`.")
        plain, old = re.sub(_LINE_END, "\n", self.text), re.sub(_LINE_END, "\n", old)
        if (start := plain.find(old)) < 0:
            raise ToolError("`old` is not in the file. Copy it exactly, without line numbers.")
        if plain.find(old, start + 1) >= 0:
            raise ToolError("`old` is in the file more than once. Give more of the text around it.")
        inserted = re.sub(_LINE_END, "\n", new)
        if inserted != old and old in inserted:  # a repeat would insert the text again
            begins = start - inserted.index(old)
            if begins >= 0 and plain.startswith(inserted, begins):
                raise ToolError("The file already has `new` there, and was not changed.")
        start, end = (with_returns(self.text, place) for place in (start, start + len(old)))
        before, after = self.text[:start], self.text[end:]
        return replace(self, text=before + self._with_own_line_ends(new) + after)

    def encoded(self) -> bytes:
        try:
            return (self.mark + self.text).encode(self.encoding, "surrogateescape")
        except UnicodeEncodeError as error:
            sign = error.object[error.start]
            raise ToolError(f"The file is in {self.encoding}, which has no {sign!r}.") from None

    def _with_own_line_ends(self, text: str) -> str:
        usual = Counter(re.findall(_LINE_END, self.text)).most_common(1)
        return re.sub(_LINE_END, usual[0][0], text) if usual else text


def _encoding(content: bytes) -> str:
    marked = (name for name in _MARKED if content.startswith(_MARK.encode(name)))
    if wide := next(marked, None) or unmarked_utf16(content):
        return wide
    try:
        content.decode()
    except UnicodeDecodeError:
        return "utf-8" if b"\0" in content else legacy_encoding(content)  # no guess at binary
    return "utf-8"

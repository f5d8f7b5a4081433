"""A text file that can be changed and saved with every other byte as it was."""

import re
from collections import Counter
from dataclasses import dataclass, replace

from bethink.core.errors import ToolError
from bethink.core.text import with_returns
from bethink.tools.decoding import UnreadableError, encoding_of, to_text
from bethink.tools.files import mismatch

_LINE_END = r"(?:\r\n|\r(?!\n)|(?<!\r)\n)"
_BOM = "\ufeff"


@dataclass(frozen=True)
class TextFile:
    text: str
    """With its own line endings. A byte that is invalid in the encoding is a lone surrogate."""
    encoding: str = "utf-8"
    bom: str = ""

    @classmethod
    def decode(cls, content: bytes, encoding: str | None = None) -> "TextFile":
        # Use codecs that leave the byte order mark in the text, so that it is saved as it was.
        encoding = encoding_of(content, encoding).removesuffix("-sig")
        if encoding in ("utf-16", "utf-32"):
            encoding += "-be" if content.startswith((b"\xfe\xff", b"\0\0\xfe\xff")) else "-le"
        text = to_text(content, encoding, "surrogateescape")
        return cls(text.removeprefix(_BOM), encoding, _BOM if text.startswith(_BOM) else "")

    def lines(self) -> list[str]:
        lines = re.split(_LINE_END, re.sub("[\udc80-\udcff]", "\ufffd", self.text))
        return lines if lines[-1] else lines[:-1]

    def with_text(self, text: str) -> "TextFile":
        return replace(self, text=self._match_line_endings(text))

    def with_edit(self, old: str, new: str) -> "TextFile":
        """The model sees every line ending as a newline, so in `old` any ending matches."""
        if not old:
            raise ToolError("Give the text to replace as `old`.")
        plain, old = re.sub(_LINE_END, "\n", self.text), re.sub(_LINE_END, "\n", old)
        if (start := plain.find(old)) < 0:
            raise ToolError(mismatch.not_found(plain, old))
        if plain.find(old, start + 1) >= 0:
            raise ToolError(mismatch.ambiguous(plain, old))
        inserted = re.sub(_LINE_END, "\n", new)
        if inserted != old and old in inserted:  # a repeat would insert the text again
            begins = start - inserted.index(old)
            if begins >= 0 and plain.startswith(inserted, begins):
                raise ToolError("The file already has `new` there, and was not changed.")
        start, end = (with_returns(self.text, place) for place in (start, start + len(old)))
        before, after = self.text[:start], self.text[end:]
        return replace(self, text=before + self._match_line_endings(new) + after)

    def encode(self) -> bytes:
        try:
            return (self.bom + self.text).encode(self.encoding, "surrogateescape")
        except UnicodeEncodeError as error:
            missing = error.object[error.start]
            raise UnreadableError(f"is in {self.encoding}, which has no {missing!r}") from None

    def _match_line_endings(self, text: str) -> str:
        usual = Counter(re.findall(_LINE_END, self.text)).most_common(1)
        return re.sub(_LINE_END, usual[0][0], text) if usual else text

"""`search` and `lookup` over a folder of the user's documents."""

import logging
import os
import threading
import time
import weakref
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path

from bethink.core.errors import SetupError
from bethink.core.settings import cache_folder
from bethink.core.text import shorten
from bethink.core.tool import Context, Observation, Source, Tool
from bethink.retrieval import default_embedder
from bethink.retrieval.terms import terms
from bethink.tools import reading
from bethink.tools.decoding import valid_encoding
from bethink.tools.define import tool
from bethink.tools.documents import lines
from bethink.tools.documents.index import Index
from bethink.tools.documents.passages import PASSAGE_LENGTH, Passage
from bethink.tools.documents.ranking import Ranking, Text
from bethink.tools.documents.scanning import Scanner

_CURSOR = "documents"
_SHOWN = "documents.shown."
_MAX_SHOWN = 4  # passages for one search
_HEADING = 60  # characters, roughly
_MAX_EMBEDDED = 2000  # passages; more take minutes to embed, so the user must ask

log = logging.getLogger("bethink")


class Documents:
    """A folder, or one file, as a pair of tools: `Agent(model, tools=[Documents("notes")])`.

    Args:
        encoding: Of the files that are not Unicode. By default it is detected.
        semantic: Whether to search by meaning as well as by words. By default it does if the
            `embeddings` extra is installed and there are at most 2,000 passages.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        encoding: str | None = None,
        semantic: bool | None = None,
    ) -> None:
        self.path = Path(path).expanduser().resolve()
        if not self.path.exists():
            raise SetupError(f"there is no file or folder {os.fspath(path)}")
        self._lock = threading.RLock()
        self._semantic = semantic
        self._embedder = None if semantic is False else default_embedder(required=bool(semantic))
        self._index = Index(
            Scanner(self.path, valid_encoding(encoding)), cache_folder() / "indexes"
        )
        weakref.finalize(self, self._index.close)
        self._fresh_until = 0.0
        self._tools = [
            tool(self._search, name="search", effect="world", bounded=True, outside=True),
            tool(self._lookup, name="lookup", effect="world", bounded=True, outside=True),
        ]
        self._refresh()
        if not self._index.size:
            why = "".join(f"; {name} {why}" for name, why in [*self.skipped.items()][:3])
            raise SetupError(f"{os.fspath(path)} holds no readable document{why}")

    def __iter__(self) -> Iterator[Tool]:
        return iter(self._tools)

    @property
    def skipped(self) -> dict[str, str]:
        """The files that could not be read, or only in part, and why."""
        return self._index.skipped

    def _search(self, query: str, context: Context) -> Observation:
        """Find a passage in the documents, by title or by keywords."""
        with self._lock:
            self._refresh()
            ranking = Ranking(self._index, Text(self._index, context.task))
            before = [
                key.removeprefix(_SHOWN)
                for key, task in context.world.items()
                if key.startswith(_SHOWN) and task == ranking.task.digest
            ]
            if not (found := ranking.answers(query, before)):
                return reading.miss(self._index.similar_titles(query))
            found = found[: _count_to_show(found, context.room)]
            note = self._unread_note(found, context.room // 4)

        context.world.update({_SHOWN + passage.key: ranking.task.digest for passage in found})
        reading.open_page(context, _CURSOR, [found[0].file, found[0].title])
        room = (context.room - len(note)) // len(found) - 1
        quotes = (_quote(passage, f"{query} {context.task}", room) for passage in found)
        return Observation(
            "\n".join(quotes) + note,
            sources=tuple(dict.fromkeys(map(self._source, found))),
        )

    def _lookup(self, keyword: str, context: Context) -> Observation:
        """Give the next sentence with this keyword in the document that was found last."""
        with self._lock:
            self._refresh()
            page = self._index.page(*reading.current_page(context, _CURSOR))
        sentences = (
            (line, self._source(passage))
            for passage in page
            for line in lines.standalone(passage.text.split("\n"))
        )
        return reading.next_matches(keyword, sentences, context, _CURSOR)

    def _refresh(self) -> None:
        """Scan for changes before each search, using at most a tenth of the time."""
        started = time.monotonic()
        if started < self._fresh_until:
            return
        known = self.skipped
        walk_took = self._index.refresh()
        self._fresh_until = started + 10 * walk_took * (walk_took > 0.005)
        for name, why in sorted(self.skipped.items() - known.items()):
            log.warning(
                "%s %s" if name in self._index.partly_read else "skipped %s: it %s", name, why
            )
        if self._embedder and not self._semantic and self._index.size > _MAX_EMBEDDED:
            log.warning(
                "%s is large, so it is searched by words alone; semantic=True embeds it", self.path
            )
            self._embedder = None
        if self._embedder:
            self._index.embed_with(self._embedder)

    def _unread_note(self, found: list[Passage], room: int) -> str:
        """Without it, the model would take what it sees of a file for all that is there."""
        partly_read = self._index.partly_read
        file = next((passage.file for passage in found if passage.file in partly_read), None)
        return f"\n[{shorten(f'{file} {partly_read[file]}', room)}]" if file else ""

    @staticmethod
    def _source(passage: Passage) -> Source:
        return Source(passage.title, ", ".join(filter(None, (passage.file, passage.place))))


def _count_to_show(found: list[Passage], room: int) -> int:
    """As many as fit in equal shares of the room. A model with very little is shown one."""
    lengths = accumulate((len(one.text) + _HEADING for one in found[:_MAX_SHOWN]), max)
    whole = sum(count * longest <= room for count, longest in enumerate(lengths, 1))
    return max(whole, 1) if room > PASSAGE_LENGTH + _HEADING else 1


def _quote(passage: Passage, about: str, room: int) -> str:
    """Headed by its title unless it opens with it: a small model answers with what it sees most."""
    is_named = set(passage.name.split()) <= set(terms(passage.text[:150]))
    heading = "" if is_named else f"[{passage.title[: room // 4]}] "
    if heading and passage.text.startswith("\t"):
        heading = heading.rstrip() + "\n"
    return heading + reading.excerpt(passage.text.split("\n"), about, room - len(heading))

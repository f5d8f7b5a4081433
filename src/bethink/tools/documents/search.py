"""`search` and `lookup` over a folder of the user's documents."""

import logging
import os
import threading
import time
import weakref
from collections.abc import Iterator
from pathlib import Path

from bethink.core.errors import SetupError
from bethink.core.messages import Call
from bethink.core.settings import cache_folder
from bethink.core.tool import Context, Observation, Source, Tool
from bethink.tools import reading
from bethink.tools.define import tool
from bethink.tools.documents.index import PASSAGE_LENGTH, Index, Passage
from bethink.tools.documents.ranking import Ranking, Text

_CURSOR = "documents"
_SHOWN = "documents.shown."
_A_MATCH = 0.2  # the share of a query that a passage must hold
_WORTH_A_LEAD = 0.15  # the chance that a passage is needed

log = logging.getLogger("bethink")


class Documents:
    """A folder, or one file, as a pair of tools: `Agent(model, tools=[Documents("notes")])`."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().resolve()
        if not self.path.exists():
            raise SetupError(f"there is no file or folder {os.fspath(path)}")
        self._lock = threading.RLock()
        self._index = Index(self.path, cache_folder() / "indexes")
        weakref.finalize(self, self._index.close)
        self._fresh_until = 0.0
        self._tools = [
            tool(method, name=method.__name__[1:], effect="world", bounded=True)
            for method in (self._search, self._lookup)
        ]
        self._refresh()
        if not self._index.size:
            why = "".join(f"; {name} {why}" for name, why in [*self.skipped.items()][:3])
            raise SetupError(f"{os.fspath(path)} holds no readable document{why}")

    def __iter__(self) -> Iterator[Tool]:
        return iter(self._tools)

    @property
    def skipped(self) -> dict[str, str]:
        """The files that could not be read, and why."""
        return self._index.skipped

    def retrieve(self, query: str, count: int = 3) -> Observation:
        """The passages that best match a query, for a pipeline with no agent in it."""
        with self._lock:
            self._refresh()
            found = Ranking(self._index, Text(self._index, query)).answers(query, ())[:count]
        lines = (_quote(passage, query, PASSAGE_LENGTH) for passage in found)
        return Observation("\n".join(lines), tuple(map(self._source, found)))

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
            ranked = ranking.answers(query, before)
            found = [p for p in ranked if ranking.coverage(p, query) >= _A_MATCH]
            if not found:
                return reading.miss(self._index.similar_titles(query))
            found = found[: max(1, min(4, context.room // (PASSAGE_LENGTH + 200)))]
            likely = ranking.leads([*self._index.keyed(before), *found])[:3]

        context.world.update({_SHOWN + passage.key: ranking.task.digest for passage in found})
        reading.open_page(context, _CURSOR, [found[0].file, found[0].title])
        titles = list(dict.fromkeys(p.title for p, chance in likely if chance >= _WORTH_A_LEAD))
        see_also = [f"See also: {'; '.join(titles)}"[: context.room // 4]] if titles else []
        room = (context.room - len("".join(see_also))) // len(found) - 1
        return Observation(
            "\n".join([*(_quote(p, f"{query} {context.task}", room) for p in found), *see_also]),
            sources=tuple(dict.fromkeys(map(self._source, found))),
            leads=tuple(Call("search", {"query": title}) for title in titles),
        )

    def _lookup(self, keyword: str, context: Context) -> Observation:
        """Give the next sentence with this keyword in the document that was found last."""
        with self._lock:
            self._refresh()
            page = self._index.page(*reading.current_page(context, _CURSOR))
        sentences = ((line, self._source(p)) for p in page for line in p.text.split("\n"))
        return reading.next_matches(keyword, sentences, context, _CURSOR)

    def _refresh(self) -> None:
        """Looks for changes before each search, but spends at most a tenth of the time on it."""
        started = time.monotonic()
        if started < self._fresh_until:
            return
        known = self.skipped
        walk_took = self._index.refresh()
        self._fresh_until = started + 10 * walk_took * (walk_took > 0.005)
        for name, why in sorted(self.skipped.items() - known.items()):
            log.warning("skipped %s: it %s", name, why)

    @staticmethod
    def _source(passage: Passage) -> Source:
        return Source(passage.title, ", ".join(filter(None, (passage.file, passage.place))))


def _quote(passage: Passage, about: str, room: int) -> str:
    heading = f"[{passage.title[: room // 4]}] "
    return heading + reading.excerpt(passage.text.split("\n"), about, room - len(heading))

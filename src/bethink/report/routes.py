"""What the viewer serves at each address."""

import json
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from bethink import SetupError, StoreError
from bethink.core import chat_format
from bethink.core.events import Observed
from bethink.core.journal import Journal
from bethink.core.messages import digest
from bethink.core.text import shorten
from bethink.evals import comparison
from bethink.journal.overview import overview_of
from bethink.report import (
    conversation_page,
    eval_pages,
    files,
    node_page,
    page,
    prompt_page,
    queries,
    run_list,
    run_page,
    stored_evals,
)
from bethink.store import eval_record

T = TypeVar("T")
Query = dict[str, str]


@dataclass(frozen=True)
class Response:
    text: str
    kind: str = "text/html"
    status: int = 200


Route = Callable[[Journal, Query], Coroutine[None, None, Response]]

_UNCHANGED = Response("", status=204)


async def runs(journal: Journal, query: Query) -> Response:
    chosen = run_list.Filter(*(query.get(name, "") for name in ("q", "outcome", "model", "cause")))
    overview, everything = overview_of(journal), await queries.list_runs(journal)
    found = await overview.search(chosen.q) if chosen.q.strip() else None
    listing = run_list.Listing(everything, chosen, found, _page_number(query))
    summaries = {one.id: one for one in await overview.summaries(listing.ids)}
    reasons = {id: summary.reason for id, summary in summaries.items()}
    for row in listing.examples.values():  # only the run itself has a broken tool's error
        with suppress(StoreError, SetupError):
            if row.run.failed_tools and not row.is_graded:
                diagnosis = (await queries.load_run(journal, row.run.id)).diagnosis
                reasons |= {row.run.id: diagnosis.why} if diagnosis else {}
    body = run_list.render(listing, summaries, reasons)
    return Response(page.document("Runs", body, section="Runs"))


async def run(journal: Journal, query: Query) -> Response:
    version = await queries.version_of(journal, id := query.get("id", ""))
    if query.get("since") == version:
        return _UNCHANGED
    details = await queries.with_relatives(journal, await queries.load_run(journal, id))
    body = run_page.render(details, store=str(journal), around=int(query.get("around", 0)))
    live = None if details.result.status == "done" else version  # any other may be resumed
    title = shorten(details.result.task, 60)
    return Response(page.document(title, body, section="Runs", version=live))


async def conversation(journal: Journal, query: Query) -> Response:
    turns, branches = await queries.conversation_through(journal, id := query.get("id", ""))
    size, ids = conversation_page.PAGE_SIZE, [turn.id for turn in turns]
    version = digest(len(ids), await queries.version_of(journal, ids[-1]))
    if query.get("since") == version:
        return _UNCHANGED
    number = min(_page_number(query, ids.index(id) // size + 1), -(-len(ids) // size))
    shown = [await queries.load_ungraded(journal, one) for one in _page(ids, number, size)]
    body = conversation_page.render(id, turns, branches, shown, number, str(journal))
    title = shorten(turns[0].task, 60)
    return Response(page.document(title, body, section="Runs", version=version))


async def node(journal: Journal, query: Query) -> Response:
    details = await queries.with_relatives(
        journal, await queries.load_run(journal, query.get("id", ""))
    )
    body = node_page.render(details, query.get("search", ""), query.get("node", ""))
    return Response(page.document(f"Node {query.get('node')}", body, section="Runs"))


async def prompt(journal: Journal, query: Query) -> Response:
    found = await prompt_page.load(journal, query.get("id", ""), int(query.get("entry", 0)))
    body = prompt_page.render(found, is_whole="whole" in query)
    return Response(page.document(found.title, body, section="Runs"))


async def prompt_json(journal: Journal, query: Query) -> Response:
    found = await prompt_page.load(journal, query.get("id", ""), int(query.get("entry", 0)))
    stored = {"messages": [*map(chat_format.write, found.messages)], "tools": found.tools}
    return Response(json.dumps(stored, ensure_ascii=False, indent=2), "application/json")


async def raw(journal: Journal, query: Query) -> Response:
    """An observation, by its entry's number, or by its step and call."""
    details = await queries.load_ungraded(journal, query.get("id", ""))
    with suppress(IndexError):
        if "entry" not in query:
            step = details.result.steps[int(query.get("step", 1)) - 1]
            return Response(step.observations[int(query.get("call", 0))].text, "text/plain")
        if isinstance(event := details.entries[int(query["entry"])].event, Observed):
            return Response(event.observation.text, "text/plain")
    raise SetupError("the run has no such observation")


async def evals(journal: Journal, query: Query) -> Response:
    names, number = await stored_evals.names(journal), _page_number(query)
    shown = await stored_evals.load_readable(journal, _page(names, number, eval_pages.PAGE_SIZE))
    body = eval_pages.listing(names, shown, number)
    return Response(page.document("Evals", body, section="Evals"))


async def one_eval(journal: Journal, query: Query) -> Response:
    version = await queries.version_of(journal, record := eval_record(query.get("id", "")))
    if query.get("since") == version:
        return _UNCHANGED
    is_running = await queries.is_being_written(journal, record)
    found = await stored_evals.load(journal, query.get("id", ""))
    others = await stored_evals.similar(journal, found)
    body = eval_pages.served_page(found, others, _page_number(query), bool(is_running))
    live = None if found.is_complete else version
    return Response(page.document(found.id, body, section="Evals", version=live))


async def eval_csv(journal: Journal, query: Query) -> Response:
    found = await stored_evals.load(journal, query.get("id", ""))
    return Response(files.spreadsheet(found), "text/csv")


async def compare(journal: Journal, query: Query) -> Response:
    sides = [await stored_evals.load(journal, query.get(side, "")) for side in ("before", "after")]
    body = eval_pages.comparison_page(comparison.compare(*sides), eval_pages.served_link)
    return Response(page.document("Compare", body, section="Evals"))


def _page_number(query: Query, default: int = 1) -> int:
    return max(int(query.get("page", default)), 1)


def _page(items: Sequence[T], number: int, size: int) -> Sequence[T]:
    return items[(number - 1) * size : number * size]

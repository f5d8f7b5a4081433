"""The page of one run."""

import json
from collections.abc import Iterator
from itertools import groupby

import htpy as h
from htpy import Node

from bethink import Result
from bethink.core.events import Claim, Learned, Started, Tried
from bethink.core.text import ends, shorten
from bethink.evals import steps
from bethink.evals.diagnosis import KINDS
from bethink.report import formatting, page, queries, tree
from bethink.report.queries import RunDetails
from bethink.report.timeline import Timeline, split_at

_MAX_TEXT = 100_000  # characters of a task or an answer
_MAX_TITLE = 200
_MAX_FILES = 200


def render(record: RunDetails, *, is_served: bool) -> Node:
    result, started = record.result, record.result.trace[0]
    assert isinstance(started, Started)
    relatives = {"forked from": started.forked_from, "follows": started.after and started.after[0]}
    usage, is_live = result.usage, is_served and result.status == "unfinished"
    return [
        h.p(".about")[
            h.span(".pill.live", role="status")["live"] if is_live else page.pill(result.status),
            page.pill(formatting.verdict(record.row), "eval: ") if record.row else None,
            h.code[result.id],
            h.span[f"{started.model} · {started.strategy}"],
            (
                h.a(href=is_served and page.url("/run", id=id))[f"{how} {id}"]
                for how, id in {**relatives, "part of": started.parent}.items()
                if id
            ),
        ],
        h.h1[shorten(result.task, _MAX_TITLE)],
        len(result.task) > _MAX_TITLE
        and h.details[h.summary["The whole task"], h.pre[ends(result.task, _MAX_TEXT)]],
        page.tiles(
            {
                "Steps": f"{len(result.steps):,}",
                "Tokens": (f"{usage.total_tokens:,}", f"{usage.output_tokens:,} out"),
                "Cost": formatting.dollars(usage.cost) if usage.cost else "",
                "Time": f"{result.seconds:,.1f} s",
                "Reward": "" if result.reward is None else f"{result.reward:.3g}",
            }
        ),
        body(record, is_served=is_served),
        _regression_test(record),
    ]


def body(
    record: RunDetails, *, is_served: bool, prefix: str = "", max_chars: int = Timeline.max_chars
) -> Node:
    result, found = record.result, record.diagnosis
    searches = [list(nodes) for _, nodes in groupby(result.tree, lambda node: node.search)]
    timeline = Timeline(
        result, found.step if found else None, prefix, is_served, max_chars, record.around
    )
    return [
        _diagnosis(record, prefix),
        result.answer is not None and _answer(result, prefix),
        _files(result),
        _grades(record, prefix),
        (trials := list(_trials(result, prefix))) and page.card("Trials", h.div(".trials")[trials]),
        (page.card("Search", tree.render(nodes)) for nodes in searches if len(nodes) > 1),
        page.card("Timeline", timeline.render()),
    ]


def _step(number: int | None, prefix: str) -> Node:
    return h.a(href=f"#{prefix}step-{number}")[f"step {number}"] if number else None


def _diagnosis(record: RunDetails, prefix: str) -> Node:
    result, found = record.result, record.diagnosis
    if not found:
        return result.status == "waiting" and h.section(".callout.warn")[h.p[result.reason]]
    return h.section(".callout.bad")[
        h.h2[
            formatting.cause(found).capitalize(),
            found.step > 0 and [", at ", _step(found.step, prefix)],
        ],
        h.p[found.why],
        result.reason
        and shorten(result.reason, 300) != found.why
        and h.p[ends(result.reason, 2000)],
        h.p(".quiet")[f"{KINDS[found.kind]} Found by {found.by}."],
    ]


def _answer(result: Result, prefix: str) -> Node:
    claims = {claim.text.casefold(): claim for claim in result.claims}

    def linked(text: str) -> Node:
        claim = claims.get(text.casefold())
        if claim and (step := next(filter(None, claim.steps), None)):
            return h.a(".evidence", href=f"#{prefix}step-{step}")[text, h.sup[step]]
        return h.span(".unfounded", title=str(claim))[text] if claim and not claim.steps else text

    def support(claim: Claim) -> Node:
        if not claim.steps:
            return h.li(".bad")[str(claim)]
        places = [
            [", " * bool(n), _step(s, prefix) or "the task"] for n, s in enumerate(claim.steps[:8])
        ]
        return h.li[h.q[shorten(claim.text, 100)], " is in ", places]

    parts = split_at(ends(result.answer or "", _MAX_TEXT), [claim.text for claim in result.claims])
    return page.card(
        "Answer",
        h.pre(".answer")[(linked(part) if n % 2 else part for n, part in enumerate(parts))],
        bool(result.claims) and h.ul(".claims")[map(support, result.claims)],
        note="only a best effort" * result.best_effort,
    )


def _files(result: Result) -> Node:
    listed = (h.li[h.code[path]] for path in result.files[:_MAX_FILES])
    note = f"the first {_MAX_FILES} of {len(result.files):,}" * (len(result.files) > _MAX_FILES)
    return bool(result.files) and page.card("Files", h.ul[listed], note=note)


def _grades(record: RunDetails, prefix: str) -> Node:
    if not record.row or not record.row.grades:
        return None
    grades = record.row.grades.items()
    marks = (
        h.span(class_=["pill", "good" if grade.score == 1 else "bad"])[f"{name} {grade.score:.2g}"]
        for name, grade in grades
    )
    notes = (
        h.p[h.b[name], " ", g.note, " ", _step(g.step, prefix)] for name, g in grades if g.note
    )
    why = any(grade.note for _, grade in grades) and h.details[h.summary["Why"], notes]
    return page.card("Grades", h.p(".about")[marks], why)


def _trials(result: Result, prefix: str) -> Iterator[Node]:
    lessons: dict[int, list[str]] = {}
    tried = []
    for event in result.trace:
        if isinstance(event, Tried):
            tried.append(event)
        elif isinstance(event, Learned):
            lessons.setdefault(len(tried), []).append(event.text)
    for number, (trial, turns) in enumerate(zip(tried, steps.trials(result), strict=False), 1):
        made = steps.receipts(turns)
        calls = (h.li[h.a(href=f"#{prefix}step-{r.step}")[shorten(str(r.call), 80)]] for r in made)
        yield h.article[
            h.h3[
                f"Trial {trial.number}",
                page.pill("passed" if trial.passed else "failed"),
                h.small[f"score {trial.score:.2g}"],
            ],
            bool(made) and h.ol[calls],
            trial.answer and h.pre(".code")[ends(trial.answer, 3000)],
            trial.feedback and h.pre(".bad")[ends(trial.feedback, 1000)],
            (h.p(".note")[h.b["Lesson "], lesson] for lesson in lessons.get(number, ())),
        ]


def _regression_test(record: RunDetails) -> Node:
    case = queries.as_case(record.result, record.row and record.row.expected)
    line = json.dumps(case, ensure_ascii=False)
    if record.result.status == "unfinished" or len(line) > _MAX_TEXT:
        return None
    return page.card(
        "As a regression test",
        h.pre(".code")[line],
        h.button(".copy", type="button")["Copy"],
        note="add it to a file of cases, with what you expect",
    )

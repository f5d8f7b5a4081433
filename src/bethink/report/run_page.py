"""The page of one run."""

import shlex
from collections.abc import Iterator
from itertools import groupby

import htpy as h
from htpy import Node

from bethink import Result
from bethink.core.events import Learned, Tried
from bethink.core.text import ends, shorten
from bethink.evals import steps
from bethink.evals.diagnosis import KINDS
from bethink.report import formatting, next_step, node_page, page, prompt_page, tree
from bethink.report.queries import RunDetails
from bethink.report.timeline import Timeline

_MAX_TEXT = 100_000  # characters of a task
_MAX_TITLE = 200
_MAX_FILES = 200
_MAX_RELATIVES = 100


def render(run: RunDetails, *, store: str = "", around: int = 0) -> Node:
    """With no `store` it is a page to save, which links to no other."""
    result, started, usage = run.result, run.started, run.result.usage
    return [
        h.p(".about", id="about")[
            h.span(role="status")[page.pill(run.status)],
            result.status != "unfinished" and result.cause and h.span[f"cause: {result.cause}"],
            page.pill(formatting.verdict(run.row), "eval: ") if run.row else None,
            h.code[result.id],
            h.span[f"{started.model} · {started.strategy} · {page.when(run.entries[0].at)}"],
        ],
        h.h1[shorten(result.task, _MAX_TITLE)],
        h.p(".about", id="relatives")[_relatives(run, is_served=bool(store))],
        h.div("#task")[
            len(result.task) > _MAX_TITLE
            and h.details[h.summary["The whole task"], h.pre[ends(result.task, _MAX_TEXT)]],
            h.div(".attached")[page.attachments(started.message)],
            prompt_page.given_history([m for m in started.history if store or m.role != "system"]),
        ],
        page.tiles(
            {
                "Steps": f"{len(result.steps):,}",
                "Tokens": (f"{usage.total_tokens:,}", f"{usage.output_tokens:,} out"),
                "Cost": formatting.dollars(usage.cost) if usage.cost else "",
                "Time": f"{result.seconds:,.1f} s",
                "Reward": "" if result.reward is None else f"{result.reward:.3g}",
            }
        ),
        next_step.render(run, store),
        body(Timeline(run, bool(store), around=around)),
        _regression_test(run, store),
    ]


def body(timeline: Timeline) -> Node:
    run, prefix, result = timeline.run, timeline.prefix, timeline.run.result
    trials = list(_trials(result, timeline))
    return [
        _diagnosis(timeline),
        result.answer is not None
        and page.card(
            "Answer",
            timeline.evidence.answer(),
            timeline.evidence.claims(),
            note="only a best effort" * result.best_effort,
            id=f"{prefix}answer",
        ),
        _files(result, prefix),
        _grades(run, prefix),
        trials and page.card("Trials", h.div(".trials")[trials], id=f"{prefix}trials"),
        _searches(timeline),
        page.card("Timeline", timeline.render(), id=f"{prefix}timeline"),
        _specialists(run),
    ]


def _relatives(run: RunDetails, *, is_served: bool) -> Iterator[Node]:
    def link(text: str, id: str, path: str = "/run") -> Node:
        return h.a(href=page.url(path, id=id))[text] if is_served else h.span[f"{text}: {id}"]

    started = run.started
    if is_served and (started.after or run.follow_ups):
        yield h.a(href=f"{page.url('/conversation', id=run.id)}#current")["The whole conversation"]
    if started.after:
        yield link("← Previous turn", started.after[0])
    for turn in run.follow_ups[:5]:
        yield link(f"Next turn: {shorten(turn.task, 40)} →", turn.id)
    if started.forked_from:
        yield link("The run that it was forked from", started.forked_from)
    if started.parent:
        yield link("The run that called it", started.parent)


def _step(number: int | None, prefix: str) -> Node:
    return h.a(href=f"#{prefix}step-{number}")[f"step {number}"] if number else None


def _diagnosis(timeline: Timeline) -> Node:
    result, found, prefix = timeline.run.result, timeline.run.diagnosis, timeline.prefix
    if not found or (result.question and found.kind == "interrupted"):
        return None
    place = _step(found.step, prefix)
    if found.run:
        to = f"{page.url('/run', id=found.run, around=found.step)}#step-{found.step}"
        place = h.a(href=timeline.is_served and to)[found.where]
    return h.section(".callout.bad", id=f"{prefix}diagnosis")[
        h.h2[
            formatting.cause(found).capitalize(),
            found.step > 0 and [", at ", place],
        ],
        h.p[found.why],
        result.reason
        and shorten(result.reason, 300) != found.why
        and h.p[ends(result.reason, 2000)],
        h.p(".quiet")[f"{KINDS[found.kind]} Found by {found.by}."],
    ]


def _files(result: Result, prefix: str) -> Node:
    listed = (h.li[h.code[path]] for path in result.files[:_MAX_FILES])
    note = f"the first {_MAX_FILES} of {len(result.files):,}" * (len(result.files) > _MAX_FILES)
    return bool(result.files) and page.card("Files", h.ul[listed], note=note, id=f"{prefix}files")


def _grades(run: RunDetails, prefix: str) -> Node:
    if not run.row or not run.row.grades:
        return None
    grades = run.row.grades.items()
    marks = (
        h.span(class_=["pill", "good" if grade.score == 1 else "bad"])[f"{name} {grade.score:.2g}"]
        for name, grade in grades
    )
    notes = (
        h.p[h.b[name], " ", g.note, " ", _step(g.step, prefix)] for name, g in grades if g.note
    )
    why = any(grade.note for _, grade in grades) and h.details[h.summary["Why"], notes]
    return page.card("Grades", h.p(".about")[marks], why, id=f"{prefix}grades")


def _searches(timeline: Timeline) -> Iterator[Node]:
    run, prefix = timeline.run, timeline.prefix
    for search, group in groupby(run.record.tree, lambda node: node.search):
        if len(nodes := list(group)) > 1:
            link = node_page.link(run.id, search) if timeline.is_served else ""
            yield page.card(
                "Search",
                h.a(".skip", href=f"#{prefix}timeline")["Skip the tree"],
                tree.render(nodes, link),
                note="open a node for its steps and its judge's reason" * timeline.is_served,
                id=f"{prefix}search{search}",
            )


def _specialists(run: RunDetails) -> Node:
    rows = (
        [
            [h.a(href=page.url("/run", id=one.id))[shorten(one.task, 110)], h.small[one.id]],
            page.pill(one.status),
            shorten(one.answer or one.reason, 140),
        ]
        for one in run.specialists[:_MAX_RELATIVES]
    )
    total = len(run.specialists)
    note = f"the first {_MAX_RELATIVES} of {total:,}" * (total > _MAX_RELATIVES)
    table = page.table(("Task", "Outcome", "Answer"), rows)
    return total > 0 and page.card("Runs inside this one", table, note=note, id="specialists")


def _trials(result: Result, timeline: Timeline) -> Iterator[Node]:
    lessons: dict[int, list[str]] = {}
    tried = []
    for event in result.trace:
        if isinstance(event, Tried):
            tried.append(event)
        elif isinstance(event, Learned):
            lessons.setdefault(len(tried), []).append(event.text)
    for number, (trial, turns) in enumerate(zip(tried, steps.trials(result), strict=False), 1):
        made, to = steps.receipts(turns), f"#{timeline.prefix}step-"
        calls = (h.li[h.a(href=f"{to}{one.step}")[shorten(str(one.call), 80)]] for one in made)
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


def _regression_test(run: RunDetails, store: str) -> Node:
    command = shlex.join(["bethink", "case", run.id, *["--store", store] * bool(store)])
    note = "this prints a line for your file of cases"
    card = page.card("As a regression test", page.copyable(command), note=note, id="case")
    return run.result.status != "unfinished" and card

"""The suite for a user's own cases."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Literal

from bethink.agent import Agent
from bethink.core import checks
from bethink.core.errors import SetupError
from bethink.core.messages import Call
from bethink.core.tool import Tool
from bethink.evals.cases import Case, Given, load_cases
from bethink.evals.graders import CASE_GRADERS, NAMED, Grader
from bethink.evals.grading import Suite
from bethink.evals.marking import Marker

Graders = Iterable[str | Grader] | Mapping[str, Grader]

log = logging.getLogger("bethink")

_RESERVED = {*CASE_GRADERS, "rubric", "pass_rate", "id", "run", "status", "items", "n", "usage"}


def suite_of(agent: Agent, cases: Given | Suite, graders: Graders, marker: Marker) -> Suite:
    if isinstance(cases, Suite):
        required = {**cases.required, **dict(by_name(graders))}
        return replace(cases, cases=load_cases(cases.cases), required=required)
    source = Path(cases).name if isinstance(cases, str | os.PathLike) else "cases"
    return suite(agent, source, load_cases(cases), graders, marker)


def suite(agent: Agent, source: str, cases: list[Case], graders: Graders, marker: Marker) -> Suite:
    required = {**CASE_GRADERS, "rubric": marker.rubric}
    for name, grader in (given := list(by_name(graders))):
        if name in required or name in _RESERVED:
            raise SetupError(f"the name {name!r} is taken: give that grader another")
        required[name] = grader
    if not given and not any(map(_has_expectations, cases)):
        others = ", ".join(dict.fromkeys(map(str, cases[0].data))) or "none"
        log.warning(
            "no case has expected, calls, forbidden, rubric or end_state, "
            "so every run that is done passes (other fields: %s)",
            others,
        )
    if agent.config.memory and not agent.config.freeze_memory:
        log.warning(
            "each run adds to the memory %r, and later ones recall it: freeze it for a fair score",
            agent.config.memory,
        )
    _warn_of_unknown_tools(agent, cases)
    return Suite(source, cases, required)


def by_name(graders: Graders) -> Iterator[tuple[str, Grader]]:
    given = [graders] if isinstance(graders, str) or callable(graders) else graders
    for name, grader in given.items() if isinstance(given, Mapping) else map(_with_name, given):
        if not callable(grader):
            raise SetupError(f"a grader is a name or a function, not {grader!r:.80}")
        yield name, grader


def _has_expectations(case: Case) -> bool:
    return bool(
        case.expected is not None or case.calls or case.forbidden or case.rubric or case.end_state
    )


def _warn_of_unknown_tools(agent: Agent, cases: list[Case]) -> None:
    """A forbidden tool that is misspelt would never be caught."""
    offered = {one.name.casefold(): one for one in agent.config.tools if isinstance(one, Tool)}
    offered |= {one.name.casefold(): one for tool in offered.values() for one in tool.calls}
    calls = (call for case in cases for call in (*case.calls, *case.forbidden))
    unknown = set[str]()
    for call in (call for call in calls if isinstance(call, Call)):
        if tool := offered.get(call.tool.casefold()):
            unknown |= {f"{tool.name}({name}=)" for name in call.args.keys() - tool.properties}
        elif all(isinstance(one, Tool) for one in agent.config.tools):
            unknown.add(call.tool)
    for name in sorted(unknown):
        log.warning("a case names %r, which is not among the agent's own tools", name)


def _with_name(grader: str | Grader) -> tuple[str, Grader]:
    if isinstance(grader, str):
        checks.validate(Literal[tuple(NAMED)], grader=grader)
        return grader, NAMED[grader]
    return getattr(grader, "__name__", type(grader).__name__).strip("<>"), grader

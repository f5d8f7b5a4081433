"""Improving an agent's memory from graded cases."""

from collections.abc import Callable
from functools import partial
from typing import Any

from bethink.agent import Agent
from bethink.core import checks
from bethink.core.errors import SetupError
from bethink.core.messages import new_id
from bethink.core.model import Model
from bethink.evals import Graded, Suite, dependencies, evaluate, user_cases
from bethink.evals.cases import Given, load_cases
from bethink.evals.marking import Marker
from bethink.improving.outcome import Improvement, Proposal
from bethink.improving.splitting import split
from bethink.improving.study import Study
from bethink.models import open_model
from bethink.runtime.budget import Budget, Limits

__all__ = ["Improvement", "Proposal", "improve"]

_MAX_ID = 50  # leaves room for the names of its evals


def improve(
    agent: Agent,
    cases: Given | Suite,
    *,
    memory: str | None = None,
    test: Given | None = None,
    reflector: str | Model | None = None,
    rounds: int = 2,
    graders: user_cases.Graders = (),
    id: str | None = None,
    repeat: int = 1,
    concurrency: int | None = None,
    total_cost: float | None = None,
    total_tokens: int | None = None,
    total_seconds: float | None = None,
    marker: str | Model | None = None,
    on_graded: Callable[[str, int, Graded], None] | None = None,
    deps: Any = None,
    snapshot: dependencies.Snapshot | None = None,
    user_model: str | Model | None = None,
) -> Improvement:
    """Draw examples and notes from graded runs, and keep in a memory those that help other cases.

    Each case is run several times, with the agent's real tools. The memory is changed only at the
    end. Arguments that are not listed here are those of `evals.evaluate`.

    Args:
        memory: Its name. By default the agent's.
        test: The cases for the final before and after. By default a quarter of `cases`.
        reflector: The model that writes the notes. By default the agent's.
        rounds: How many sets of notes are proposed, from 0 to 3.
        id: With that of an earlier improvement, it resumes.
        total_cost, total_tokens, total_seconds: Limits on all that this call spends.
        on_graded: Called with the name of the stage, its number of runs, and each run's row.
    """
    if not (name := memory or agent.config.memory):
        raise SetupError("name the memory to improve, with memory= or --memory")
    if len(id := checks.name("an improvement's id", id or f"improve-{new_id()}")) > _MAX_ID:
        raise SetupError(f"an improvement's id has {_MAX_ID} characters at most")
    if isinstance(rounds, bool) or rounds not in range(4):
        raise SetupError(f"rounds is from 0 to 3, and not {rounds!r:.40}")
    checks.validate(checks.Count | None, total_tokens=total_tokens)
    checks.validate(checks.Positive | None, total_cost=total_cost, total_seconds=total_seconds)
    agent = agent.replace(memory=name, freeze_memory=True)
    marking = Marker(open_model(marker or agent.config.model), agent.config.store)
    suite = user_cases.suite_of(agent, cases, graders, marking)
    if suite.oracle:
        raise SetupError("this suite shows the agent the answer key, so no gain could be measured")
    user = None if user_model is None else open_model(user_model)
    study = Study(
        id,
        agent,
        suite,
        split(suite.cases, None if test is None else load_cases(test)),
        open_model(reflector or agent.config.model),
        Budget(Limits(None, total_tokens, total_cost, total_seconds)),
        partial(evaluate, concurrency=concurrency, deps=deps, snapshot=snapshot, user_model=user),
        repeat,
        on_graded or (lambda stage, runs, row: None),
    )
    return study.run(rounds)

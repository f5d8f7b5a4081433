"""Measuring an agent on cases, and finding out why its runs fail."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from bethink.agent import Agent
from bethink.core import checks
from bethink.core.errors import SetupError
from bethink.core.grades import Diagnosis, Grade, Graded
from bethink.core.messages import Call, Json, encodable, new_id
from bethink.core.model import Model
from bethink.evals import cases as _cases
from bethink.evals import (
    dependencies,
    diagnosis,
    evaluation,
    importing,
    probing,
    recorded_cases,
    runner,
    user_cases,
)
from bethink.evals.cases import Case
from bethink.evals.code import extract_code, run_tests
from bethink.evals.comparison import Comparison, compare
from bethink.evals.evaluation import Evaluation
from bethink.evals.grading import Suite
from bethink.evals.intervals import Estimate
from bethink.evals.marking import Marker
from bethink.evals.probing import Probe
from bethink.evals.records import read_records, read_text
from bethink.journal import Location, open_journal
from bethink.models import open_model
from bethink.runtime.blocking import wait_for
from bethink.runtime.budget import Limits
from bethink.runtime.result import Result
from bethink.strategies import tuned
from bethink.strategies.reflexion import Evaluator

__all__ = [
    "Case",
    "Comparison",
    "Diagnosis",
    "Estimate",
    "Evaluation",
    "Grade",
    "Graded",
    "Probe",
    "Suite",
    "case_of",
    "compare",
    "diagnose",
    "evaluate",
    "extract_code",
    "import_messages",
    "load",
    "probe",
    "read_records",
    "read_text",
    "run_tests",
    "with_evaluator",
]


def evaluate(
    agent: Agent,
    cases: _cases.Given | Suite,
    *,
    graders: user_cases.Graders = (),
    id: str | None = None,
    repeat: int = 1,
    concurrency: int | None = None,
    total_cost: float | None = None,
    total_tokens: int | None = None,
    total_seconds: float | None = None,
    marker: str | Model | None = None,
    diagnose_by_model: bool = False,
    on_graded: Callable[[Graded], None] | None = None,
    cluster: runner.Workers | None = None,
    deps: Any = None,
    snapshot: dependencies.Snapshot | None = None,
    user_model: str | Model | None = None,
) -> Evaluation:
    """Run each case, grade it, and keep the outcome in the agent's store.

    Args:
        cases: A file of JSON Lines, JSON or CSV; or `Case`s, dicts or tasks; or a `Suite`.
        graders: What a run must pass besides its case: names such as "exact" or "grounding", or
            functions from a Result and a Case to True, False, a complaint, a score or a `Grade`.
        id: With that of an earlier eval, its finished runs are graded again and not run again.
        repeat: How many runs each case gets.
        concurrency: Runs at once. By default 4 with a model on a server, and else 1.
        total_cost, total_tokens, total_seconds: Limits on all that this call spends.
        marker: The model that applies rubrics, and diagnoses. By default the agent's.
        cluster: A `Cluster` whose workers have this agent. They do the runs, 100 at once by
            default, and the eval is kept in their store.
        deps: As a case's own, for those that have none.
        snapshot: From a run's `deps` to a dict of JSON, which `end_state` is compared with.
        user_model: The model that plays simulated users. By default the agent's.
    """
    agent = agent.replace(store=cluster.store) if cluster else agent
    model = agent.config.model if marker is None else open_model(marker)
    marking = Marker(model, agent.config.store)
    suite = user_cases.suite_of(agent, cases, graders, marking)
    suite = replace(suite, _diagnoser=marking if diagnose_by_model else None)
    limits = Limits(None, total_tokens, total_cost, total_seconds)
    user = None if user_model is None else open_model(user_model)
    settings = runner.Settings(
        repeat, concurrency, limits, on_graded, cluster, deps, snapshot, user
    )
    return wait_for(runner.evaluate(agent, id or f"eval-{new_id()}", suite, settings))


def load(id: str, store: Location = None) -> Evaluation:
    """Reads a stored eval back."""
    return wait_for(evaluation.read(open_journal(store), id))


def case_of(id: str, expected: Json = None, *, store: Location = None) -> dict[str, Json]:
    """A stored run as a case, with its world, earlier turns, attachments and decisions.

    Without `expected`, the answer and the calls of a run that is done become the expectation.
    """
    return wait_for(recorded_cases.case_of(open_journal(store), id, expected))


def import_messages(
    messages: Sequence[Mapping[str, Json]],
    *,
    store: Location = None,
    id: str | None = None,
    model: str | None = None,
    metadata: Mapping[str, Json] | None = None,
    read_only: str | Sequence[str] = (),
) -> list[Result]:
    """Store a conversation of OpenAI-style messages as runs, and return one for each turn.

    Args:
        id: Of the first turn. By default a digest, so a second import adds nothing.
        model: The name of the model that wrote the replies.
        read_only: Names or patterns, such as "get_*", of the tools that change nothing.
    """
    recording = importing.Recording(
        messages,
        id,
        encodable(model or importing.IMPORTED),
        checks.json_object("metadata", metadata),
        [read_only] if isinstance(read_only, str) else read_only,
    )
    return wait_for(importing.store(open_journal(store), recording))


def diagnose(
    result: Result | Sequence[Result],
    expected: Json = None,
    *,
    calls: str | Sequence[str | Call | Mapping[str, Json]] | None = None,
) -> Diagnosis:
    """The kind of a failure and its first bad step, or "unknown". It is taken to have failed.

    Args:
        result: A run, or the turns of a conversation in order.
        calls: Those that were expected, with every one that changes something.
    """
    if not (turns := [result] if isinstance(result, Result) else list(result)):
        raise SetupError("there is no run to diagnose")
    return diagnosis.by_rules(turns, diagnosis.reference(expected, calls))


def probe(
    agent: Agent, ids: str | Sequence[str], *, step: int | None = None, thought: str | None = None
) -> Probe:
    """Fork the runs at each step that has a thought, to see if another thought changes the action.

    No tool is called, and no fork is kept. By default the other thought is another step's.
    """
    return wait_for(probing.probe(agent, [ids] if isinstance(ids, str) else ids, step, thought))


def with_evaluator(agent: Agent, evaluator: Evaluator) -> Agent:
    """The agent for one case, whose trials this evaluator judges, wherever it has a `Reflexion`."""
    return agent.replace(strategy=tuned(agent.config.strategy, "evaluator", evaluator))

"""The `eval` command."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument

from bethink import Agent, Reflexion, SetupError, strategies
from bethink.benchmarks import BENCHMARKS, FLAGS
from bethink.benchmarks.job import Setup
from bethink.cli import eval_flags, eval_views, flags
from bethink.cli.agents import load_agent
from bethink.cli.cluster import ClusterOptions, warn_if_no_workers
from bethink.cli.eval_job import Job
from bethink.cli.flags import AgentOptions, expand_options, flag
from bethink.cli.output_files import check_writable
from bethink.cli.terminal import echo, stdout_to_stderr
from bethink.cli.user_code import load_grader, load_object
from bethink.core.messages import new_id
from bethink.evals import Case, Evaluation, Suite, cases, runner, user_cases, with_evaluator
from bethink.models import open_model
from bethink.runtime.budget import Limits

_OWN = "your own cases"
_ONLY_FOR = {
    **FLAGS,
    "data": list(BENCHMARKS),
    **{name: [_OWN] for name in ("agent", "queue", "grader", "docs", "check", "deps", "snapshot")},
}
_PYTHON = re.compile(r".+\.py(?::\w+)?")


@expand_options(AgentOptions)
def evaluate(
    options: AgentOptions,
    task: Annotated[
        str,
        Argument(help=f"Your cases (.jsonl, .csv or FILE.py:NAME), or {', '.join(BENCHMARKS)}."),
    ],
    agent: flags.AgentName = None,
    queue: flags.Queue = None,
    address: flags.Address = None,
    namespace: flags.Namespace = None,
    data: Annotated[Path | None, flag("Cases", "PATH", "A benchmark's own file.")] = None,
    corpus: Annotated[Path | None, flag("Cases", "FILE", "What a benchmark searches.")] = None,
    skip: eval_flags.Skip = 0,
    every: eval_flags.Every = 1,
    limit: eval_flags.Limit = None,
    repeat: eval_flags.Repeat = 1,
    concurrency: eval_flags.Concurrency = None,
    deps: eval_flags.Deps = None,
    user_model: eval_flags.UserModel = None,
    snapshot: eval_flags.Snapshot = None,
    grader: eval_flags.Graders = None,
    marker: eval_flags.Marker = None,
    diagnose_by_model: Annotated[
        bool, flag("Grading", None, "Ask --marker why runs failed.", "--diagnose-by-model")
    ] = False,
    oracle: Annotated[
        bool, flag("Grading", None, "Judge trials by the answer key.", "--oracle")
    ] = False,
    threshold: Annotated[
        float | None, flag("Grading", "RATE", "Exit 1 if fewer pass: 0 to 1.", min=0, max=1)
    ] = None,
    total_cost: eval_flags.TotalCost = None,
    total_tokens: eval_flags.TotalTokens = None,
    total_seconds: eval_flags.TotalSeconds = None,
    html: flags.HtmlFile = None,
    csv: flags.CsvFile = None,
    id: flags.NewId = None,
    store: flags.StorePath = None,
    as_json: flags.AsJson = False,
) -> None:
    """Measure an agent on your own cases, or on a benchmark."""
    is_own = task not in BENCHMARKS
    if is_own and not _PYTHON.fullmatch(task) and not Path(task).expanduser().exists():
        raise SetupError(f"{task!r} is no file, nor a benchmark: those are {', '.join(BENCHMARKS)}")
    given = {"corpus": corpus, "oracle": oracle, "data": data, "agent": agent, "grader": grader}
    given |= {"deps": deps, "snapshot": snapshot}
    _check_flags_apply(
        _OWN if is_own else task, **given, queue=queue, docs=options.docs, check=options.check
    )
    if not is_own and not data:
        raise SetupError(f"{task} needs its file: give --data PATH")
    if queue and not agent:
        raise SetupError("--queue needs the --agent that its workers have")
    check_writable(html, csv)
    with stdout_to_stderr():
        settings = runner.Settings(
            repeat,
            concurrency,
            Limits(None, total_tokens, total_cost, total_seconds),
            deps=load_object(deps, "deps") if deps else None,
            snapshot=load_object(snapshot, "snapshot") if snapshot else None,
            user_model=open_model(user_model) if user_model else None,
        )
    job = Job(
        options,
        task,
        id or f"{'eval' if is_own else task}-{new_id()}",
        data or Path(task),
        corpus,
        marker,
        diagnose_by_model,
        slice(skip, limit and skip + limit * every, every),
        store,
        settings,
    )
    setup = _own_cases(job, agent, grader or []) if is_own else BENCHMARKS[task](job)
    if oracle:
        setup = _with_oracle(*setup)
    if queue:
        location = setup[0].config.store.location
        cluster = ClusterOptions(queue, address, namespace, location).cluster()
        warn_if_no_workers(cluster)
        job = replace(job, settings=replace(job.settings, cluster=cluster))
    evaluation = job.run(*setup)
    eval_views.report(evaluation, setup[0].config.store, as_json, html, csv)
    raise typer.Exit(_is_failure(evaluation, threshold))


def _check_flags_apply(task: str, **given: object) -> None:
    for name, value in given.items():
        if value and task not in _ONLY_FOR[name]:
            where = "a benchmark" if name == "data" else " and ".join(_ONLY_FOR[name])
            raise SetupError(f"--{name} is for {where}, and not for {task}")


def read_cases(source: str) -> list[Case]:
    given = load_object(source, "cases") if _PYTHON.fullmatch(source) else source
    return cases.load_cases(given() if callable(given) else given)


def _own_cases(job: Job, agent_name: str | None, graders: list[str]) -> Setup:
    with stdout_to_stderr():
        chosen = job.select(read_cases(job.task))
        required = [*map(load_grader, graders)]
        loaded = load_agent(agent_name, job.options, job.store) if agent_name else None
    agent = loaded or job.agent(default_tools=True)
    return agent, user_cases.suite(agent, job.data.name, chosen, required, job.open_marker(agent))


def _with_oracle(agent: Agent, suite: Suite) -> Setup:
    """Each trial is told whether its answer is right, but not what the right one is."""
    if not any(isinstance(one, Reflexion) for one in strategies.levels(agent.config.strategy)):
        raise SetupError("--oracle judges trials, so it needs --strategy reflexion")
    grade: Any = next(iter(suite.required.values()))  # it reads only `answer`, which a State has

    def agent_for(agent: Agent, case: Case) -> Agent:
        return with_evaluator(agent, lambda s: grade(s, case) == 1 or "The answer is wrong.")

    return agent, replace(suite, agent_for=agent_for, oracle=True)


def _is_failure(evaluation: Evaluation, threshold: float | None) -> bool:
    if not evaluation.is_complete:
        echo(f"It reached its limit. To resume, add --id {evaluation.id}.", "yellow")
        return True
    if is_below := threshold is not None and evaluation.pass_rate.value < threshold - 1e-9:
        echo(f"The pass rate is below the threshold of {threshold:.1%}.", "red")
    return is_below

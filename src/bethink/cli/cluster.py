"""The commands for a cluster."""

import asyncio
import logging
import sys
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer
from typer import Argument, Option

from bethink import Decision, Result, SetupError
from bethink.cli import flags, run_views
from bethink.cli.agents import load_agent
from bethink.cli.flags import AgentOptions, AsJson, RunId, StorePath, expand_options
from bethink.cli.terminal import echo, print_json
from bethink.cli.user_code import load_object
from bethink.core.messages import digest, new_id
from bethink.core.text import shorten
from bethink.evals import cases, read_text
from bethink.runtime.blocking import wait_for

if TYPE_CHECKING:
    from bethink.cluster import Cluster

T = TypeVar("T")

_MAX_REQUESTS = 16  # requests to Temporal
_MAX_ERRORS_SHOWN = 10


@dataclass(frozen=True)
class ClusterOptions:
    queue: flags.Queue = None
    address: flags.Address = None
    namespace: flags.Namespace = None
    store: StorePath = None

    def cluster(self) -> "Cluster":
        from bethink.cluster import Cluster

        return Cluster(self.store, queue=self.queue, address=self.address, namespace=self.namespace)


@expand_options(ClusterOptions)
def worker(
    options: ClusterOptions,
    agent: Annotated[
        str, Argument(metavar="MODULE:NAME", help="An Agent, in a module or FILE.py.")
    ],
    concurrency: Annotated[
        int | None, Option(metavar="N", help="Runs at once: 50, or 2 with the embedded model.")
    ] = None,
    calls_per_minute: Annotated[
        float | None, Option(metavar="N", help="To models, by this worker.")
    ] = None,
    drain_seconds: Annotated[
        float, Option(metavar="N", help="For the calls that are under way at SIGTERM.")
    ] = 120,
    deps: Annotated[
        str | None, Option(metavar="MODULE:NAME", help="An object for the tools' context.deps.")
    ] = None,
) -> None:
    """Take runs from the cluster's queue, until SIGTERM or Ctrl-C."""
    loaded = load_agent(agent, AgentOptions(), options.store)
    store = options.store or loaded.config.store.location
    cluster = ClusterOptions(options.queue, options.address, options.namespace, store).cluster()
    logging.getLogger("temporalio.activity").setLevel(logging.ERROR)  # ours log failures
    echo(f"Working on the queue {cluster.queue}, with the store {cluster.store}.", "dim")
    cluster.work(
        loaded,
        concurrency=concurrency,
        calls_per_minute=calls_per_minute,
        drain_seconds=drain_seconds,
        deps=load_object(deps, "deps") if deps else None,
    )
    echo("Stopped. Any unfinished runs are back in the queue.", "dim")


@expand_options(ClusterOptions)
def submit(
    options: ClusterOptions,
    task: Annotated[str | None, Argument(help="What to do; - for standard input.")] = None,
    file: Annotated[
        Path | None,
        Option("--file", metavar="FILE", help="Tasks: .txt, a line each, or .jsonl or .csv."),
    ] = None,
    id: Annotated[
        str | None, Option("--id", help="The run's name; with --file, a prefix for theirs.")
    ] = None,
    wait: Annotated[
        bool, Option("--wait", help="Until each has ended, or needs a person.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Queue a task, or a file of them, for the workers. The same id twice is one run."""
    if (task is None) == (file is None):
        raise SetupError("give a task, or --file with a file of them")
    task = sys.stdin.read() if task == "-" else task
    tasks = _tasks_in(file, id) if file else {new_id() if id is None else id: task or ""}
    cluster = options.cluster()
    warn_if_no_workers(cluster)
    wait_for(_for_each(tasks, lambda one: cluster.asubmit(tasks[one], id=one)))
    echo(f"Submitted {len(tasks):,} to the queue {cluster.queue}.", "dim")
    if wait and not file:
        return _wait_for_run(cluster, next(iter(tasks)), options.store, as_json)
    if wait:
        return _summarize(wait_for(_for_each(tasks, cluster.aresult)), as_json)
    if as_json:
        return print_json(
            {"runs": [{"id": one} for one in tasks]} if file else {"id": next(iter(tasks))}
        )
    return echo("\n".join(tasks), stderr=False)


@expand_options(ClusterOptions)
def cancel(options: ClusterOptions, id: RunId, as_json: AsJson = False) -> None:
    """Stop a run in the cluster, before its next call."""
    options.cluster().cancel(id)
    if as_json:
        print_json({"cancelled": id})
    echo(f"Run {id} will stop before its next call.", "dim")


def resume(
    options: ClusterOptions, id: str, decision: Decision | None, about: str | None, as_json: bool
) -> None:
    cluster = options.cluster()
    warn_if_no_workers(cluster)
    cluster.resume(id, decision, about=about)
    _wait_for_run(cluster, id, options.store, as_json)


def _wait_for_run(cluster: "Cluster", id: str, store: str | None, as_json: bool) -> None:
    echo(f"Waiting for run {id}. It goes on if you stop waiting.", "dim")
    run_views.print_summary(result := cluster.result(id), store)
    run_views.finish(result, as_json)


def _summarize(results: list[Result], as_json: bool) -> None:
    if as_json:
        print_json({"runs": list(map(run_views.as_json, results))})
    for result in results if not as_json else ():
        outcome = shorten(result.answer or result.reason, 80)
        echo(f"{result.id}  {result.status}  {outcome}", stderr=False)
    statuses = Counter(result.status for result in results)
    echo(", ".join(f"{count:,} {status}" for status, count in statuses.most_common()), "dim")
    raise typer.Exit({*statuses} != {"done"})


def warn_if_no_workers(cluster: "Cluster") -> None:
    if not wait_for(wait_for(cluster._service()).has_workers()):
        echo(f"No worker is on the queue {cluster.queue} yet: run bethink worker.", "yellow")


def _tasks_in(file: Path, prefix: str | None) -> dict[str, str]:
    """A task with no id gets a hash of its text, so that the file can be submitted again."""
    file = file.expanduser()
    is_text = file.suffix.lower() == ".txt"
    lines = filter(str.strip, read_text(file).split("\n")) if is_text else None
    tasks: dict[str, str] = {}
    for case in cases.parse_cases(file if lines is None else [line.strip() for line in lines]):
        if case._problem:
            raise SetupError(f"{file}: {case._problem}; nothing was submitted")
        id = "/".join(filter(None, [prefix, case.id or digest(case.task)[:16]]))
        if tasks.setdefault(id, case.task) != case.task:
            raise SetupError(f"{file} has two tasks with the id {case.id!r}; nothing was submitted")
    return tasks


async def _for_each(ids: Iterable[str], work: Callable[[str], Awaitable[T]]) -> list[T]:
    """A task that is refused does not stop the others."""
    semaphore = asyncio.Semaphore(_MAX_REQUESTS)

    async def one(id: str) -> T | SetupError:
        async with semaphore:
            try:
                return await work(id)
            except SetupError as error:
                return error

    done = await asyncio.gather(*map(one, ids))
    if refused := [error for error in done if isinstance(error, SetupError)]:
        tally = f" ({len(refused):,} of {len(done):,} were refused, and any others are queued)"
        raise SetupError("; ".join(map(str, refused[:_MAX_ERRORS_SHOWN])) + tally * (len(done) > 1))
    return [outcome for outcome in done if not isinstance(outcome, SetupError)]

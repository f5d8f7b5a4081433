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

from bethink.cli import views
from bethink.cli.assembly import own_agent
from bethink.cli.flags import Address, AsJson, Namespace, Queue, Recipe, RunId, StorePath, spread
from bethink.cli.terminal import emit, say
from bethink.core.errors import SetupError
from bethink.core.events import Decision
from bethink.core.messages import digest, new_id
from bethink.core.text import shorten
from bethink.evals import cases
from bethink.evals.records import read_text
from bethink.runtime.blocking import wait_for
from bethink.runtime.result import Result

if TYPE_CHECKING:
    from bethink.cluster import Cluster

T = TypeVar("T")

_AT_ONCE = 16  # requests to Temporal
_NAMED = 10  # refusals


@dataclass(frozen=True)
class Reach:
    """The flags that find a cluster."""

    queue: Queue = None
    address: Address = None
    namespace: Namespace = None
    store: StorePath = None

    def cluster(self) -> "Cluster":
        from bethink.cluster import Cluster

        return Cluster(self.store, queue=self.queue, address=self.address, namespace=self.namespace)


@spread(Reach)
def worker(
    reach: Reach,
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
) -> None:
    """Take runs from the cluster's queue, until SIGTERM or Ctrl-C."""
    mine = own_agent(agent, Recipe(), reach.store)
    store = reach.store or mine._runner.journal.location
    cluster = Reach(reach.queue, reach.address, reach.namespace, store).cluster()
    logging.getLogger("temporalio.activity").setLevel(logging.ERROR)  # we say it in one line
    say(f"Working on the queue {cluster.queue}, with the store {cluster._journal}.", "dim")
    cluster.work(
        mine,
        concurrency=concurrency,
        calls_per_minute=calls_per_minute,
        drain_seconds=drain_seconds,
    )
    say("Stopped. Any unfinished runs are back in the queue.", "dim")


@spread(Reach)
def submit(
    reach: Reach,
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
    cluster = reach.cluster()
    warn_if_unattended(cluster)
    wait_for(_each(tasks, lambda one: cluster.asubmit(tasks[one], id=one)))
    say(f"Submitted {len(tasks):,} to the queue {cluster.queue}.", "dim")
    if wait and not file:
        return _attend(cluster, next(iter(tasks)), reach.store, as_json)
    if wait:
        return _tally(wait_for(_each(tasks, cluster.aresult)), as_json)
    if as_json:
        return emit({"runs": [{"id": one} for one in tasks]} if file else {"id": next(iter(tasks))})
    return say("\n".join(tasks), stderr=False)


@spread(Reach)
def cancel(reach: Reach, id: RunId, as_json: AsJson = False) -> None:
    """Stop a run in the cluster, before its next call."""
    reach.cluster().cancel(id)
    if as_json:
        emit({"cancelled": id})
    say(f"Run {id} will stop before its next call.", "dim")


def resume(
    reach: Reach, id: str, decision: Decision | None, about: str | None, as_json: bool
) -> None:
    cluster = reach.cluster()
    warn_if_unattended(cluster)
    cluster.resume(id, decision, about=about)
    _attend(cluster, id, reach.store, as_json)


def _attend(cluster: "Cluster", id: str, store: str | None, as_json: bool) -> None:
    say(f"Waiting for run {id}. It goes on if you stop waiting.", "dim")
    views.conclude(result := cluster.result(id), store)
    views.finish(result, as_json)


def _tally(results: list[Result], as_json: bool) -> None:
    if as_json:
        emit({"runs": list(map(views.as_json, results))})
    for result in results if not as_json else ():
        say(
            f"{result.id}  {result.status}  {shorten(result.answer or result.reason, 80)}",
            stderr=False,
        )
    statuses = Counter(result.status for result in results)
    say(", ".join(f"{count:,} {status}" for status, count in statuses.most_common()), "dim")
    raise typer.Exit({*statuses} != {"done"})


def warn_if_unattended(cluster: "Cluster") -> None:
    if not wait_for(wait_for(cluster._service()).has_workers()):
        say(
            f"No worker is on the queue {cluster.queue} yet: start one with bethink worker.",
            "yellow",
        )


def _tasks_in(file: Path, prefix: str | None) -> dict[str, str]:
    """One with no id is named after its text, so that the file can be submitted again."""
    file = file.expanduser()
    is_text = file.suffix.lower() == ".txt"
    lines = filter(str.strip, read_text(file).split("\n")) if is_text else None
    tasks: dict[str, str] = {}
    for case in cases.as_given(file if lines is None else [line.strip() for line in lines]):
        if case._problem:
            raise SetupError(f"{file}: {case._problem}; nothing was submitted")
        id = "/".join(filter(None, [prefix, case.id or digest(case.task)[:16]]))
        if tasks.setdefault(id, case.task) != case.task:
            raise SetupError(f"{file} has two tasks with the id {case.id!r}; nothing was submitted")
    return tasks


async def _each(ids: Iterable[str], work: Callable[[str], Awaitable[T]]) -> list[T]:
    """One that is refused does not keep back the others."""
    places = asyncio.Semaphore(_AT_ONCE)

    async def one(id: str) -> T | SetupError:
        async with places:
            try:
                return await work(id)
            except SetupError as error:
                return error

    done = await asyncio.gather(*map(one, ids))
    if refused := [error for error in done if isinstance(error, SetupError)]:
        tally = f" ({len(refused):,} of {len(done):,} were refused, and any others are queued)"
        raise SetupError("; ".join(map(str, refused[:_NAMED])) + tally * (len(done) > 1))
    return [outcome for outcome in done if not isinstance(outcome, SetupError)]

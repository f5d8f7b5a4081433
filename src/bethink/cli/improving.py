"""The `improve` command."""

import shlex
from collections import Counter
from dataclasses import asdict, replace
from typing import Annotated

import typer
from typer import Argument

from bethink import SetupError, improving
from bethink.cli import eval_flags, eval_views, flags, run_views
from bethink.cli.agents import build_agent, load_agent
from bethink.cli.evaluate import read_cases
from bethink.cli.flags import AgentOptions, expand_options, flag
from bethink.cli.stored_options import trust_own_servers
from bethink.cli.terminal import echo, print_json, stdout_to_stderr
from bethink.cli.user_code import load_grader, load_object
from bethink.core.messages import Json, new_id
from bethink.evals import Graded
from bethink.improving import Improvement
from bethink.report import formatting


@expand_options(AgentOptions)
def improve(
    options: AgentOptions,
    cases: Annotated[str, Argument(help="Your cases: .jsonl, .csv or FILE.py:NAME.")],
    agent: flags.AgentName = None,
    test: Annotated[
        str | None, flag("Cases", "CASES", "For before and after. By default a quarter of them.")
    ] = None,
    rounds: Annotated[int, flag("Learning", "N", "Sets of notes to try: 0 to 3.")] = 2,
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
    total_cost: eval_flags.TotalCost = None,
    total_tokens: eval_flags.TotalTokens = None,
    total_seconds: eval_flags.TotalSeconds = None,
    id: flags.NewId = None,
    store: flags.StorePath = None,
    as_json: flags.AsJson = False,
) -> None:
    """Learn examples and notes from your cases, and keep those that help in --memory.

    The tools are real, and each case is run several times. --reflector writes the notes.
    """
    if options.freeze_memory:
        raise SetupError("--freeze-memory is for using a memory, and improve adds to one")
    id, own = id or f"improve-{new_id()}", replace(options, memory=None, reflector=None)
    counts = Counter[str]()

    def show_progress(stage: str, runs: int, row: Graded) -> None:
        if not counts[stage]:
            echo(stage, "bold")
        counts[stage] += 1
        eval_views.progress(row, f"{counts[stage]}/{runs}")

    trust_own_servers()
    try:
        with stdout_to_stderr():
            student = load_agent(agent, own, store) if agent else build_agent(own, store, None)
            chosen = read_cases(cases)[skip : limit and skip + limit * every : every]
            echo(f"Improvement {id}. If it is stopped, add --id {id}.", "dim")
            echo("The tools are real, and each case is run several times.", "dim")
            outcome = improving.improve(
                student,
                chosen,
                memory=options.memory,
                test=read_cases(test) if test else None,
                reflector=options.reflector,
                rounds=rounds,
                graders=[*map(load_grader, grader or ())],
                id=id,
                repeat=repeat,
                concurrency=concurrency,
                total_cost=total_cost,
                total_tokens=total_tokens,
                total_seconds=total_seconds,
                marker=marker,
                on_graded=show_progress,
                deps=load_object(deps, "deps") if deps else None,
                snapshot=load_object(snapshot, "snapshot") if snapshot else None,
                user_model=user_model,
            )
    except KeyboardInterrupt:
        echo(f"\nStopped. To resume, run the same command with --id {id}.", "yellow")
        raise typer.Exit(130) from None
    _report(outcome, as_json, " --store STORE" * bool(store))
    if not outcome.is_complete:
        echo(f"To resume, add --id {id}.", "yellow")
        raise typer.Exit(1)


def _report(outcome: Improvement, as_json: bool, store: str) -> None:
    if as_json:
        print_json(_as_json(outcome))
    lines = {
        one.name: f"{'kept' if one.kept else 'not kept'}: {len(one.entries)} tried; of "
        f"{one.cases} cases, {one.fixed} fixed and {one.broken} broken (p = {one.chance:.2g})"
        for one in outcome.proposals
    }
    if test := outcome.held_out:
        lines |= {
            "held out": f"{len({row.case for row in test.after.items})} cases",
            "before": test.before.pass_rate.percent(),
            "after": test.after.pass_rate.percent(),
            "change": test.change.percent() + ", which may be luck" * (test.change.low <= 0),
        }
    echo(f"Improvement {outcome.id}, with 95% intervals", "bold", stderr=as_json)
    eval_views.table(lines | {"tokens": formatting.tokens(outcome.usage)}, stderr=as_json)
    for note in (one for one in outcome.added if one.kind == "note"):
        echo(note.text, label=f"{note.id} note ", stderr=as_json)
    name = shlex.quote(outcome.memory)
    if not outcome.added:
        return echo(f"The memory {name} is unchanged: {outcome.reason}.", stderr=as_json)
    echo(f"Entries added to the memory {name}: {len(outcome.added)}.", stderr=as_json)
    echo(f"To read them: bethink memory list {name}{store}", "dim")
    undo = f"bethink memory undo {name} {shlex.quote(outcome.id)}{store}"
    return echo(f"To take them out: {undo}", "dim")


def _as_json(outcome: Improvement) -> dict[str, Json]:
    test = outcome.held_out
    return {
        "id": outcome.id,
        "memory": outcome.memory,
        "complete": outcome.is_complete,
        "reason": outcome.reason,
        "proposals": [
            vars(one)
            | {"entries": [*map(asdict, one.entries)], "chance": one.chance, "kept": one.kept}
            for one in outcome.proposals
        ],
        "added": [one.id for one in outcome.added],
        "held_out": test
        and {
            "evals": [test.before.id, test.after.id],
            "n": len(test.after.items),
            "before": asdict(test.before.pass_rate),
            "after": asdict(test.after.pass_rate),
            "change": asdict(test.change),
        },
        "usage": run_views.usage_json(outcome.usage),
    }

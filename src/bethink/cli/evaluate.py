"""The `eval` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bethink.cli.benchmarks import BENCHMARKS
from bethink.cli.flags import AsJson, NewId, Recipe, StorePath, with_recipe
from bethink.cli.measuring import Eval
from bethink.core.errors import SetupError
from bethink.core.messages import new_id

_ONLY_FOR = {
    "corpus": ["hotpotqa", "fever"],
    "oracle": ["hotpotqa", "fever"],
    "marker": ["writing"],
}


@with_recipe(without=("docs", "check"))
def evaluate(
    recipe: Recipe,
    task: Annotated[str, Argument(help=f"One of {', '.join(BENCHMARKS)}.")],
    data: Annotated[
        Path, Option(metavar="PATH", help="The benchmark's own file, or for bfcl a folder.")
    ],
    corpus: Annotated[
        Path | None,
        Option(metavar="FILE", help="What to search. For hotpotqa, by default its own paragraphs."),
    ] = None,
    skip: Annotated[int, Option(min=0, metavar="N", help="Leave out the first N.")] = 0,
    every: Annotated[int, Option(min=1, metavar="N", help="Of the rest, take every Nth.")] = 1,
    limit: Annotated[int | None, Option(min=1, metavar="N", help="Run at most N.")] = None,
    marker: Annotated[
        str | None, Option(metavar="MODEL", help="Marks writing. By default the agent's model.")
    ] = None,
    oracle: Annotated[
        bool, Option("--oracle", help="Tell reflexion whether its answer is right, by the key.")
    ] = False,
    id: NewId = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Measure an agent on a benchmark."""
    if task not in BENCHMARKS:
        raise SetupError(f"unknown benchmark {task!r}: choose from {', '.join(BENCHMARKS)}")
    for flag, given in {"corpus": corpus, "marker": marker, "oracle": oracle}.items():
        if given and task not in _ONLY_FOR[flag]:
            raise SetupError(f"--{flag} is for {' and '.join(_ONLY_FOR[flag])}, and not for {task}")
    name, chosen = id or f"{task}-{new_id()}", slice(skip, limit and skip + limit * every, every)
    BENCHMARKS[task](recipe, Eval(task, name, data, corpus, marker, oracle, chosen, store, as_json))

"""How each benchmark is set up from the flags of `eval`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from bethink.cli import bfcl_views
from bethink.cli.flags import Recipe
from bethink.cli.measuring import Eval
from bethink.core.errors import SetupError
from bethink.evals import code, crosswords, fever, game24, hotpotqa, writing
from bethink.evals.bfcl import running as bfcl
from bethink.evals.bfcl.cases import read_cases
from bethink.models import open_model
from bethink.runtime.blocking import wait_for
from bethink.strategies.thoughts import TreeOfThoughts
from bethink.tools.sandbox import Sandbox


def _hotpotqa(recipe: Recipe, job: Eval) -> None:
    cases = job.chosen(hotpotqa.cases(job.data))
    if job.corpus or not recipe.wikipedia:
        recipe = replace(recipe, docs=str(job.corpus or hotpotqa.pooled_corpus(job.data)))
    agent = job.agent(replace(recipe, instructions=recipe.instructions or hotpotqa.INSTRUCTIONS))
    job.measure(agent, cases, hotpotqa.SCORES)


def _fever(recipe: Recipe, job: Eval) -> None:
    cases = job.chosen(fever.cases(job.data))
    if not job.corpus and not recipe.wikipedia:
        raise SetupError("fever needs pages to search: give --corpus FILE or --wikipedia")
    docs = str(fever.corpus(job.corpus)) if job.corpus else None
    recipe = replace(recipe, docs=docs, instructions=recipe.instructions or fever.INSTRUCTIONS)
    job.measure(job.agent(recipe, examples=fever.EXAMPLES, output=fever.Label), cases, fever.SCORES)


def _code(language: code.Language, recipe: Recipe, job: Eval) -> None:
    cases, sandbox = job.chosen(code.problems(job.data, language)), Sandbox(timeout=20)
    if language not in sandbox._languages:
        raise SetupError(f"{job.task} needs rustc, which is not installed")
    strategy = "reflexion(io)" if recipe.strategy in (None, "reflexion") else None
    agent = job.agent(recipe, strategy=strategy, examples=())
    job.measure(agent, cases, code.scores(cases, sandbox), partial(code.evaluator, sandbox=sandbox))


def _game24(recipe: Recipe, job: Eval) -> None:
    cases = job.chosen(game24.cases(job.data))
    tree = game24.tree(wait_for(open_model(recipe.model).prepare()).guided)
    agent = job.agent(recipe, strategy=_own(tree, recipe), examples=game24.EXAMPLES)
    job.measure(agent, cases, game24.SCORES)


def _crosswords(recipe: Recipe, job: Eval) -> None:
    cases = job.chosen(crosswords.cases(job.data))
    agent = job.agent(recipe, strategy=_own(crosswords.tree(), recipe))
    job.measure(agent, cases, crosswords.SCORES)


def _writing(recipe: Recipe, job: Eval) -> None:
    cases = job.chosen(writing.cases(job.data))
    agent = job.agent(recipe, strategy=_own(writing.tree(), recipe), examples=())
    marking = Recipe(model=job.marker or recipe.model, strategy="io")
    job.measure(agent, cases, writing.scores(job.agent(marking, output=writing.Mark), job.name))


def _own(tree: TreeOfThoughts, recipe: Recipe) -> TreeOfThoughts | None:
    """The benchmark's own tree, unless another strategy is named."""
    searches = {None: tree.search, "tot-bfs": "bfs", "tot-dfs": "dfs"}
    search: Any = searches.get(recipe.strategy)
    return replace(tree, search=search) if search else None


def _bfcl(recipe: Recipe, job: Eval) -> None:
    for flag in ("wikipedia", "web", "tools", "mcp", "critic", "grounding"):
        if getattr(recipe, flag):
            raise SetupError(f"bfcl grades one reply, with each case's own tools: drop --{flag}")
    cases = job.chosen(read_cases(job.data))
    coming = bfcl.evaluate(job.agent(recipe), job.name, cases)
    outcomes = job.follow(coming, len(cases), bfcl_views.progress)
    job.report(bfcl_views.lines(outcomes), bfcl_views.as_json(outcomes))


BENCHMARKS: dict[str, Callable[[Recipe, Eval], None]] = {
    "hotpotqa": _hotpotqa,
    "fever": _fever,
    "bfcl": _bfcl,
    "game24": _game24,
    "crosswords": _crosswords,
    "writing": _writing,
    **dict.fromkeys(("humaneval", "mbpp", "leetcode"), partial(_code, "python")),
    "humaneval-rs": partial(_code, "rust"),
}

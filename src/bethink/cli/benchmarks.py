"""How each benchmark is set up from the flags of `eval`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from bethink import strategies
from bethink.agent import Agent
from bethink.cli.flags import Recipe
from bethink.cli.measuring import Job
from bethink.core.errors import SetupError
from bethink.core.model import ModelInfo
from bethink.evals.benchmarks import (
    alfworld,
    code,
    crosswords,
    fever,
    game24,
    hotpotqa,
    webshop,
    writing,
)
from bethink.evals.benchmarks.bfcl import running as bfcl
from bethink.evals.benchmarks.bfcl.cases import read_cases
from bethink.evals.benchmarks.webshop.catalogue import Catalogue
from bethink.evals.cases import Case
from bethink.evals.grading import Score, Suite
from bethink.evals.tailoring import with_evaluator
from bethink.models import open_model
from bethink.runtime.blocking import wait_for
from bethink.strategies.reflexion import Reflexion
from bethink.strategies.thoughts import TreeOfThoughts
from bethink.tools.sandbox import Sandbox

Setup = tuple[Agent, Suite]


def _hotpotqa(recipe: Recipe, job: Job) -> Setup:
    cases = job.chosen(hotpotqa.cases(job.data))
    if job.corpus or not recipe.wikipedia:
        recipe = replace(recipe, docs=str(job.corpus or hotpotqa.pooled_corpus(job.data)))
    agent = job.agent(replace(recipe, instructions=recipe.instructions or hotpotqa.INSTRUCTIONS))
    return _scored(job, agent, cases, hotpotqa.SCORES)


def _fever(recipe: Recipe, job: Job) -> Setup:
    cases = job.chosen(fever.cases(job.data))
    if not job.corpus and not recipe.wikipedia:
        raise SetupError("fever needs pages to search: give --corpus FILE or --wikipedia")
    docs = str(fever.corpus(job.corpus)) if job.corpus else None
    recipe = replace(recipe, docs=docs, instructions=recipe.instructions or fever.INSTRUCTIONS)
    agent = job.agent(recipe, examples=fever.EXAMPLES, output=fever.Label)
    return _scored(job, agent, cases, fever.SCORES)


def _code(language: code.Language, recipe: Recipe, job: Job) -> Setup:
    cases, sandbox = job.chosen(code.problems(job.data, language)), Sandbox(timeout=20)
    if language not in sandbox._languages:
        raise SetupError(f"{job.task} needs rustc, which is not installed")
    strategy = "reflexion(io)" if recipe.strategy in (None, "reflexion") else None
    return job.agent(recipe, strategy=strategy, examples=()), code.suite(job.task, cases, sandbox)


def _alfworld(recipe: Recipe, job: Job) -> Setup:
    suite = alfworld.suite(
        job.chosen(alfworld.games(job.data)), is_small=_model_info(recipe).needs_guidance
    )
    return _player(recipe, job, alfworld.STEPS), suite


def _webshop(recipe: Recipe, job: Job) -> Setup:
    if not job.corpus:
        raise SetupError("webshop needs its products: give --corpus FILE")
    catalogue = Catalogue(job.corpus)
    cases = job.chosen(webshop.errands(job.data, catalogue))
    suite = webshop.suite(cases, catalogue, is_small=_model_info(recipe).needs_guidance)
    agent = _player(recipe, job, webshop.STEPS, examples=webshop.EXAMPLES)
    # A search or a further trial is steered by the reward, which comes from the answer key.
    return agent, replace(suite, oracle=strategies.breadth(agent._runner.strategy) > 1)


def _game24(recipe: Recipe, job: Job) -> Setup:
    cases, tree = job.chosen(game24.cases(job.data)), game24.tree_for(_model_info(recipe))
    agent = job.agent(recipe, strategy=_own(tree, recipe), examples=game24.EXAMPLES)
    return _scored(job, agent, cases, game24.SCORES)


def _crosswords(recipe: Recipe, job: Job) -> Setup:
    cases = job.chosen(crosswords.cases(job.data))
    agent = job.agent(recipe, strategy=_own(crosswords.tree(), recipe))
    return _scored(job, agent, cases, crosswords.SCORES)


def _writing(recipe: Recipe, job: Job) -> Setup:
    cases = job.chosen(writing.cases(job.data))
    agent = job.agent(recipe, strategy=_own(writing.tree(), recipe), examples=())
    marker = job.agent(Recipe(model=job.marker or recipe.model, strategy="io"), output=writing.Mark)
    return _scored(job, agent, cases, writing.scores(marker, job.name))


def _bfcl(recipe: Recipe, job: Job) -> Setup:
    for flag in ("wikipedia", "web", "tools", "mcp", "critic", "grounding"):
        if getattr(recipe, flag):
            raise SetupError(f"bfcl grades one reply, with each case's own tools: drop --{flag}")
    cases, agent = job.chosen(read_cases(job.data)), job.agent(recipe)
    return agent, bfcl.suite(agent, cases)


def _scored(job: Job, agent: Agent, cases: list[Case], scores: dict[str, Score]) -> Setup:
    suite, score = Suite.scored(job.task, cases, scores), next(iter(scores.values()))
    if not job.oracle:
        return agent, suite
    if not any(isinstance(one, Reflexion) for one in strategies.levels(agent._runner.strategy)):
        raise SetupError("--oracle judges trials, so it needs --strategy reflexion")

    def told_by_the_key(agent: Agent, case: Case) -> Agent:
        """It is told whether the answer is right, and nothing of what the right one is."""
        wrong = "The answer is wrong."
        return with_evaluator(agent, lambda s: score(s.answer or "", case.expected) == 1 or wrong)

    return agent, replace(suite, agent_for=told_by_the_key, oracle=True)


def _player(recipe: Recipe, job: Job, steps: int, **options: Any) -> Agent:
    """Each trial has so many steps, or else its share of --max-steps."""
    strategy = strategies.resolved(recipe.strategy or "react")
    if recipe.trials:
        strategy = strategies.tuned(strategy, "trials", recipe.trials)
    breadth = strategies.breadth(strategy)
    total = recipe.max_steps or steps * breadth
    strategy = strategies.tuned(strategy, "steps", max(total // breadth, 1), of=Reflexion)
    return job.agent(replace(recipe, max_steps=total), strategy=strategy, **options)


def _model_info(recipe: Recipe) -> ModelInfo:
    return wait_for(open_model(recipe.model).prepare())


def _own(tree: TreeOfThoughts, recipe: Recipe) -> TreeOfThoughts | None:
    """The benchmark's own tree, unless another strategy is named."""
    searches = {None: tree.search, "tot-bfs": "bfs", "tot-dfs": "dfs"}
    search: Any = searches.get(recipe.strategy)
    return replace(tree, search=search) if search else None


BENCHMARKS: dict[str, Callable[[Recipe, Job], Setup]] = {
    "hotpotqa": _hotpotqa,
    "fever": _fever,
    "bfcl": _bfcl,
    "game24": _game24,
    "crosswords": _crosswords,
    "writing": _writing,
    "alfworld": _alfworld,
    "webshop": _webshop,
    **dict.fromkeys(("humaneval", "mbpp", "leetcode"), partial(_code, "python")),
    "humaneval-rs": partial(_code, "rust"),
}

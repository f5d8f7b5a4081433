"""WebShop (Yao et al., 2022): finding and buying what an instruction asks for."""

import random
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from bethink import Agent, Call, Environment, Example, Move, SetupError
from bethink.benchmarks.files import unique
from bethink.benchmarks.job import Job, Setup
from bethink.benchmarks.webshop import reward
from bethink.benchmarks.webshop.catalogue import Catalogue, Product
from bethink.benchmarks.webshop.reward import Goal
from bethink.benchmarks.webshop.shop import ACTIONS, Reward, Shop
from bethink.evals import Case, Suite, read_records

STEPS = 15  # in a trial, as the ReAct paper has it
_ATTRIBUTES = "items_ins_v2*.json"


def _move(action: str, seen: str, thought: str = "") -> Move:
    return Move(thought, Call("act", {"action": action}), seen)


EXAMPLES = (
    Example(
        "i want a large wool scarf in moss green, and price lower than 30.00 dollars\n"
        "Observation: [Search]",
        (
            _move(
                "search[large wool scarf moss green]",
                "Page 1 (50 results)\n[B1] Veld Wool Scarf $24.00\n"
                "[B2] Tarn Silk Scarf $19.00\n[B3] Orlen Wool Hat $12.00",
                "It must be large, and moss green.",
            ),
            _move(
                "click[B1]",
                "Veld Wool Scarf $24.00\n"
                "color [grey][moss green][rust]\nsize [small][large]\n[Buy Now]",
            ),
            _move("click[moss green]", "You have clicked moss green."),
            _move("click[large]", "You have clicked large."),
            _move("click[Buy Now]", "You have bought B1."),
        ),
        "done",
    ),
)


@dataclass(frozen=True, kw_only=True)
class ShoppingCase(Case):
    reward: Reward = field(repr=False)
    is_official: bool


def cases(path: Path, catalogue: Catalogue) -> list[ShoppingCase]:
    """From records of purchases that are known to be right, or the official instructions."""
    records = read_records(path)
    is_official = len(records) == 1 and all(isinstance(v, list) for v in records[0].values())
    try:
        found = (
            _official(records[0], path, catalogue) if is_official else _known(records, catalogue)
        )
        return unique(list(found), path, "session")
    except (KeyError, TypeError, AttributeError) as error:
        raise SetupError(f"{path} is not a file of WebShop's instructions: {error!r}") from None


def _known(records: list[dict[str, Any]], catalogue: Catalogue) -> Iterator[ShoppingCase]:
    for record in records:
        if not (product := catalogue.get(record["asin"])):
            raise SetupError(f"the product {record['asin']} is not in the corpus")
        score_purchase = partial(reward.known_purchase, Goal(product, record["clicked_options"]))
        id, task = str(record["session"]), record["instruction_text"]
        yield ShoppingCase(task, product.asin, id=id, reward=score_purchase, is_official=False)


def _official(by_asin: dict[str, Any], path: Path, catalogue: Catalogue) -> Iterator[ShoppingCase]:
    if not (files := sorted(path.parent.glob(_ATTRIBUTES))):
        raise SetupError(f"the official reward needs {_ATTRIBUTES}, beside {path}")
    [attributes], nouns = read_records(files[0]), reward.tagger()

    def score_purchase(goal: Goal, bought: Product, options: list[str]) -> float:
        has = attributes.get(bought.asin, {}).get("attributes", ())
        return reward.official(goal, bought, options, has, nouns)

    for asin, instructions in by_asin.items():
        if not (product := catalogue.get(asin)):
            continue
        for number, one in enumerate(instructions, 1):
            if attributes_wanted := one["instruction_attributes"]:
                max_price = _price_limit(product, id := f"{asin}-{number}")
                goal = Goal(product, one["instruction_options"], attributes_wanted, max_price)
                task = (
                    f"{one['instruction'].strip('.')}, and price lower than {max_price:.2f} dollars"
                )
                yield ShoppingCase(
                    task, asin, id=id, reward=partial(score_purchase, goal), is_official=True
                )


def _price_limit(product: Product, seed: str) -> float:
    """The higher of two of the next four tens, which the official shop also draws by chance."""
    above = fmean(product.prices) // 10 * 10
    return above + 10 * max(random.Random(seed).sample(range(1, 5), 2))


def setup(job: Job) -> Setup:
    if not job.corpus:
        raise SetupError("webshop needs its products: give --corpus FILE")
    catalogue = Catalogue(job.corpus, job.cache)
    chosen = job.select(cases(job.data, catalogue))

    def agent_for(agent: Agent, case: ShoppingCase) -> Agent:
        shop = Environment(partial(Shop, catalogue, case.reward), description=ACTIONS)
        return agent.replace(tools=[shop])

    name = "success" if chosen[0].is_official else "success_lower_bound"
    success: dict[str, Any] = {name: lambda result, case: (result.reward or 0) >= 1}
    score: dict[str, Any] = {"score": lambda result, case: result.reward or 0.0}
    reported = score if chosen[0].is_official else {}
    # A search or a further trial is steered by the reward, which comes from the answer key.
    suite = Suite("webshop", chosen, success, reported, agent_for, job.tries_alternatives())
    return job.agent(trial_steps=STEPS, examples=EXAMPLES), suite

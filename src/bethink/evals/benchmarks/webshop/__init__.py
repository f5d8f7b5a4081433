"""WebShop (Yao et al., 2022): finding and buying what an instruction asks for."""

import random
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import fmean

from bethink.agent import Agent
from bethink.core.episode import TOOL
from bethink.core.errors import SetupError
from bethink.core.messages import Call, Json
from bethink.core.model import Example, Move
from bethink.evals.benchmarks.webshop import reward
from bethink.evals.benchmarks.webshop.catalogue import Catalogue, Product
from bethink.evals.benchmarks.webshop.reward import Goal
from bethink.evals.benchmarks.webshop.shop import ACTIONS, Reward, Shop
from bethink.evals.cases import Case
from bethink.evals.graders import Grader
from bethink.evals.grading import Suite
from bethink.evals.records import read_records, unique
from bethink.evals.tailoring import tailored
from bethink.guards.episodes import with_opening
from bethink.tools.environment import Environment

STEPS = 15  # in a trial, as the ReAct paper has it
_ATTRIBUTES = "items_ins_v2*.json"


def _move(action: str, seen: str, thought: str = "") -> Move:
    return Move(thought, Call(TOOL, {"action": action}), seen)


EXAMPLES = (
    Example(
        with_opening(
            "i want a large wool scarf in moss green, and price lower than 30.00 dollars",
            "[Search]",
        ),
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
class Errand(Case):
    reward: Reward = field(repr=False)
    is_official: bool


def errands(path: Path, catalogue: Catalogue) -> list[Errand]:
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


def _known(records: list[dict[str, Json]], catalogue: Catalogue) -> Iterator[Errand]:
    for record in records:
        if not (product := catalogue.get(record["asin"])):
            raise SetupError(f"the product {record['asin']} is not in the corpus")
        worth = partial(reward.known_purchase, Goal(product, record["clicked_options"]))
        id, task = str(record["session"]), record["instruction_text"]
        yield Errand(task, product.asin, id=id, reward=worth, is_official=False)


def _official(by_asin: dict[str, Json], path: Path, catalogue: Catalogue) -> Iterator[Errand]:
    if not (files := sorted(path.parent.glob(_ATTRIBUTES))):
        raise SetupError(f"the official reward needs {_ATTRIBUTES}, beside {path}")
    [attributes], nouns = read_records(files[0]), reward.tagger()

    def worth(goal: Goal, bought: Product, options: list[str]) -> float:
        has = attributes.get(bought.asin, {}).get("attributes", ())
        return reward.official(goal, bought, options, has, nouns)

    for asin, instructions in by_asin.items():
        if not (product := catalogue.get(asin)):
            continue
        for number, one in enumerate(instructions, 1):
            if attributes_wanted := one["instruction_attributes"]:
                most = _limit(product, id := f"{asin}-{number}")
                goal = Goal(product, one["instruction_options"], attributes_wanted, most)
                task = f"{one['instruction'].strip('.')}, and price lower than {most:.2f} dollars"
                yield Errand(task, asin, id=id, reward=partial(worth, goal), is_official=True)


def _limit(product: Product, seed: str) -> float:
    """The higher of two of the next four tens, which the official shop also draws by chance."""
    above = fmean(product.prices) // 10 * 10
    return above + 10 * max(random.Random(seed).sample(range(1, 5), 2))


def suite(cases: list[Errand], catalogue: Catalogue, *, is_small: bool) -> Suite:
    def agent_for(agent: Agent, case: Errand) -> Agent:
        shop = Environment(partial(Shop, catalogue, case.reward, is_small), description=ACTIONS)
        return tailored(agent, toolsets=(shop,))

    name = "success" if cases[0].is_official else "success_lower_bound"
    success: dict[str, Grader] = {name: lambda result, case: (result.reward or 0) >= 1}
    score: dict[str, Grader] = {"score": lambda result, case: result.reward or 0.0}
    return Suite("webshop", cases, success, score if cases[0].is_official else {}, agent_for)

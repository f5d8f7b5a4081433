"""The reward for a purchase: the official formula, or a match with a known right purchase."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from statistics import fmean

from bethink import SetupError
from bethink.benchmarks.webshop.catalogue import NEEDS_EXTRA, Product

_TAGGER = "en_core_web_sm"
_FUZZY_THRESHOLD = 85  # of 100
_COLOURS = """
    alabaster apricot aqua ash asphalt azure banana beige black blue blush bordeaux bronze brown
    burgundy camel camo caramel champagne charcoal cheetah chestnut chocolate christmas coffee
    cognac copper coral cranberry cream crystal dark denim eggplant elephant espresso fuchsia gold
    granite grape graphite grass gray green grey heather indigo ivory ivy khaki lavender lemon
    leopard light lilac lime magenta maroon mauve merlot midnight mint mocha multicolor mushroom
    mustard natural navy nude olive orange peach pewter pink plum purple rainbow red rose royal
    rust sand sapphire seashell silver skull slate steel stone stonewash sunflower tan taupe teal
    tiger turquoise violet walnut wheat white wine yellow
""".split()  # noqa: SIM905

Nouns = Callable[[str], list[str]]


@dataclass(frozen=True)
class Goal:
    product: Product
    options: Sequence[str]
    attributes: Sequence[str] = ()
    max_price: float = float("inf")
    """In dollars."""


def known_purchase(goal: Goal, bought: Product, options: Sequence[str]) -> float:
    """A lower bound on the official reward, under which other purchases may be right too."""
    return float(bought.asin == goal.product.asin and set(goal.options) <= set(options))


def official(
    goal: Goal, bought: Product, options: Sequence[str], attributes: Sequence[str], nouns: Nouns
) -> float:
    """`attributes` are those of the product that was bought."""
    texts = [text.lower() for text in (bought.name, " ".join(bought.features), bought.description)]
    met = [
        *(
            _fuzzy_in(one, attributes) or any(one in text for text in texts)
            for one in goal.attributes
        ),
        *(_fuzzy_in(_colour(one), list(map(_colour, options))) for one in goal.options),
        fmean(bought.prices) <= goal.max_price,
    ]
    return _type_score(goal.product, bought, nouns) * fmean(met)


def _type_score(wanted: Product, bought: Product, nouns: Nouns) -> float:
    wanted_nouns = nouns(wanted.name)
    shared = (
        len(set(wanted_nouns) & set(nouns(bought.name))) / len(wanted_nouns)
        if wanted_nouns
        else 0.2
    )
    if shared < 0.1:
        return 0.1 if shared else 0.0
    one, other = ({level.strip() for level in p.category.split("›")} for p in (wanted, bought))
    return 1.0 if wanted.query == bought.query or len(one & other) > 1 or shared > 0.2 else 0.5


def _colour(option: str) -> str:
    return next((colour for colour in _COLOURS if colour in option), option)


def _fuzzy_in(wanted: str, given: Sequence[str]) -> bool:
    from rapidfuzz import fuzz, utils

    scores = (fuzz.token_set_ratio(one, wanted, processor=utils.default_process) for one in given)
    return any(round(score) > _FUZZY_THRESHOLD for score in scores)


@cache
def tagger() -> Nouns:
    try:
        import spacy

        tag = spacy.load(_TAGGER)
    except ImportError as error:
        raise SetupError(NEEDS_EXTRA) from error
    except OSError:
        command = f"python -m spacy download {_TAGGER}"
        raise SetupError(f"WebShop's official reward needs a tagger: run {command}") from None
    return lambda text: [word.lower_ for word in tag(text) if word.pos_ in ("NOUN", "PROPN")]

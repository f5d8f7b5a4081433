"""The shop as text pages, in Gymnasium's shape."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from bethink.core.messages import Json
from bethink.core.text import shorten
from bethink.evals.benchmarks.webshop.catalogue import Catalogue, Product

ACTIONS = "Search with search[words], and press a [button] of the page with click[button]."
BUY, BACK, NEXT, PREVIOUS = "Buy Now", "Back to Search", "Next >", "< Prev"
_ON_A_PAGE = 3  # as in the ReAct paper

Reward = Callable[[Product, list[str]], float]
"""Of buying a product with these options."""


@dataclass
class Shop:
    """With `terse` there is no way back, nor past an option: a small model would always take it."""

    catalogue: Catalogue
    reward: Reward
    terse: bool = False
    _found: list[Product] | None = None
    _page: int = 0
    _item: Product | None = None
    _chosen: dict[str, str] = field(default_factory=dict)

    def reset(self, seed: int | None = None) -> tuple[str, dict[str, Json]]:
        self._found = self._item = None
        return self._shown(), {}

    def step(self, action: str) -> tuple[str, float, bool, bool, dict[str, Json]]:
        found = re.fullmatch(r"\s*(?:search|click)\[(.*?)\]?\s*", action, re.S | re.I)
        given = found[1] if found else action
        if self._item and given == BUY:
            reward = self.reward(self._item, list(self._chosen.values()))
            return f"You have bought {self._item.asin}.", reward, True, False, {}
        told = self._press(given)
        valid = [f"click[{button}]" for button in self._buttons()]
        return told or self._shown(), 0.0, False, False, {"valid_actions": valid}

    def _press(self, given: str) -> str | None:
        """Gives what is to be shown, if that is not the page."""
        if self._found is None:
            self._found, self._page = self.catalogue.search(given), 0
        elif given == BACK:
            self.reset()
        elif self._item:
            return self._on_the_item(self._item, given)
        elif given in (NEXT, PREVIOUS):
            self._page += 1 if given == NEXT else -1
        else:
            self._item, self._chosen = self.catalogue.get(given), {}
        return None

    def _on_the_item(self, item: Product, given: str) -> str | None:
        if given == PREVIOUS:
            self._item = None
            return None
        if text := _details(item).get(given):
            return text
        names = [name for name, of in item.options.items() if given in of]
        self._chosen[min(names, key=lambda name: name in self._chosen)] = given
        return f"You have clicked {given}."

    def _listed(self) -> list[Product]:
        return (self._found or [])[self._page * _ON_A_PAGE :][:_ON_A_PAGE]

    def _ways_out(self) -> list[str]:
        if self.terse and self._found:
            return []
        has_more = not self._item and len(self._found or ()) > (self._page + 1) * _ON_A_PAGE
        return [BACK, *[PREVIOUS] * bool(self._item or self._page), *[NEXT] * has_more]

    def _buttons(self) -> list[str]:
        if self._found is None:
            return []
        if not (item := self._item):
            return [*self._ways_out(), *(product.asin for product in self._listed())]
        if self.terse:
            left = (of for name, of in item.options.items() if name not in self._chosen)
            return [choice for choices in left for choice in choices] or [BUY]
        choices = (one for of in item.options.values() for one in of)
        return [*self._ways_out(), *choices, *_details(item), BUY]

    def _shown(self) -> str:
        if self._found is None:
            return "[Search]"
        if item := self._item:
            options = (f"{name} {_as_buttons(choices)}" for name, choices in item.options.items())
            body = [f"{item.name} {_price(item)}", *options, _as_buttons([*_details(item), BUY])]
        else:
            listed = (f"[{p.asin}] {shorten(p.name, 120)} {_price(p)}" for p in self._listed())
            body = [f"Page {self._page + 1} ({len(self._found)} results)", *listed]
        return "\n".join([_as_buttons(self._ways_out()), *body]).strip()


def _details(item: Product) -> dict[str, str]:
    texts = {"Description": item.description, "Features": "\n".join(item.features)}
    return {button: text for button, text in texts.items() if text}


def _price(product: Product) -> str:
    return " to ".join(f"${price:.2f}" for price in product.prices)


def _as_buttons(names: list[str]) -> str:
    return "".join(f"[{name}]" for name in names)

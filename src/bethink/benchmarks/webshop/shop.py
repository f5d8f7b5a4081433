"""The shop as text pages, with Gymnasium's interface."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from bethink.benchmarks.webshop.catalogue import Catalogue, Product

ACTIONS = "Search with search[words], and press a [button] of the page with click[button]."
BUY, BACK, NEXT, PREVIOUS = "Buy Now", "Back to Search", "Next >", "< Prev"
_PAGE_SIZE = 3  # as in the ReAct paper

Reward = Callable[[Product, list[str]], float]
"""Of buying a product with these options."""


@dataclass
class Shop:
    catalogue: Catalogue
    reward: Reward
    _results: list[Product] | None = None
    _page: int = 0
    _item: Product | None = None
    _chosen: dict[str, str] = field(default_factory=dict)

    def reset(self, seed: int | None = None) -> tuple[str, dict[str, Any]]:
        self._results = self._item = None
        return self._render(), {}

    def step(self, action: str) -> tuple[str, float, bool, bool, dict[str, Any]]:
        found = re.fullmatch(r"\s*(?:search|click)\[(.*?)\]?\s*", action, re.S | re.I)
        given = found[1] if found else action
        if self._item and given == BUY:
            reward = self.reward(self._item, list(self._chosen.values()))
            return f"You have bought {self._item.asin}.", reward, True, False, {}
        message = self._press(given)
        valid = [f"click[{button}]" for button in self._buttons()]
        return message or self._render(), 0.0, False, False, {"valid_actions": valid}

    def _press(self, given: str) -> str | None:
        """Returns a message to show in place of the page, if there is one."""
        if self._results is None:
            self._results, self._page = self.catalogue.search(given), 0
        elif given == BACK:
            self.reset()
        elif self._item:
            return self._press_on_item(self._item, given)
        elif given in (NEXT, PREVIOUS):
            self._page += 1 if given == NEXT else -1
        else:
            self._item, self._chosen = self.catalogue.get(given), {}
        return None

    def _press_on_item(self, item: Product, given: str) -> str | None:
        if given == PREVIOUS:
            self._item = None
            return None
        if text := _details(item).get(given):
            return text
        names = [name for name, of in item.options.items() if given in of]
        self._chosen[min(names, key=lambda name: name in self._chosen)] = given
        return f"You have clicked {given}."

    def _listed(self) -> list[Product]:
        return (self._results or [])[self._page * _PAGE_SIZE :][:_PAGE_SIZE]

    def _navigation(self) -> list[str]:
        has_more = not self._item and len(self._results or ()) > (self._page + 1) * _PAGE_SIZE
        return [BACK, *[PREVIOUS] * bool(self._item or self._page), *[NEXT] * has_more]

    def _buttons(self) -> list[str]:
        if self._results is None:
            return []
        if not (item := self._item):
            return [*self._navigation(), *(product.asin for product in self._listed())]
        choices = (one for of in item.options.values() for one in of)
        return [*self._navigation(), *choices, *_details(item), BUY]

    def _render(self) -> str:
        if self._results is None:
            return "[Search]"
        if item := self._item:
            options = (f"{name} {_as_buttons(choices)}" for name, choices in item.options.items())
            body = [f"{item.name} {_price(item)}", *options, _as_buttons([*_details(item), BUY])]
        else:
            listed = (f"[{p.asin}] {_title(p)} {_price(p)}" for p in self._listed())
            body = [f"Page {self._page + 1} ({len(self._results)} results)", *listed]
        return "\n".join([_as_buttons(self._navigation()), *body]).strip()


def _details(item: Product) -> dict[str, str]:
    texts = {"Description": item.description, "Features": "\n".join(item.features)}
    return {button: text for button, text in texts.items() if text}


def _title(product: Product) -> str:
    title = " ".join(product.name.split())
    return title if len(title) <= 120 else f"{title[:119]}…"


def _price(product: Product) -> str:
    return " to ".join(f"${price:.2f}" for price in product.prices)


def _as_buttons(names: list[str]) -> str:
    return "".join(f"[{name}]" for name in names)

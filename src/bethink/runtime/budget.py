"""Limits on a run, which everything nested in it shares."""

import asyncio
import math
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Literal

from bethink.core.errors import SetupError
from bethink.core.events import Cause
from bethink.core.model import ModelInfo, Price, Usage
from bethink.core.stop import StopRun

# A reply must be capped for its cost to be known beforehand. One that reasons needs room.
_REPLY, _LONGEST_REPLY = 4096, 16_000  # tokens
_SHORTEST_REPLY = 32

_lock = threading.RLock()  # a nested run may be on another thread

Spending = Literal["model", "tool"]
Admit = Callable[[Spending], Awaitable[None]]
"""Awaited before each call. It may delay it, or raise to stop the run between two effects."""


@dataclass(frozen=True)
class Limits:
    steps: int | None = None
    tokens: int | None = None
    cost: float | None = None
    seconds: float | None = None


class Budget:
    def __init__(
        self, limits: Limits, parent: "Budget | None" = None, *, admit: Admit | None = None
    ) -> None:
        self.limits = limits
        self.admit: Admit | None = admit or (parent.admit if parent else None)
        self.usage = Usage()
        self.steps = 0
        self._refused = False
        self._held: list[Usage] = []
        self._chain: list[Budget] = [self, *(parent._chain if parent else ())]
        self._deadline = time.monotonic() + (limits.seconds or math.inf)
        self._soonest = min(self._chain, key=lambda budget: budget._deadline)

    def spend(self, usage: Usage, steps: int = 0) -> None:
        with _lock:
            for budget in self._chain:
                budget.usage += usage
                budget.steps += steps

    @contextmanager
    def step(self) -> Iterator[None]:
        """Takes one step, and gives it back if no reply comes."""
        with _lock:
            for budget in self._chain:
                if (limit := budget.limits.steps) is not None and budget.steps >= limit:
                    reason = f"the step limit of {limit} was reached"
                    raise budget._refuse("step_limit", reason)
            self._count(1)
        try:
            yield
        except BaseException:
            self._count(-1)
            raise

    def _count(self, steps: int) -> None:
        with _lock:
            for budget in self._chain:
                budget.steps += steps

    def check_time(self) -> None:
        if time.monotonic() >= self._soonest._deadline:
            raise self._late()

    def in_time(self) -> AbstractAsyncContextManager[None]:
        """Cancels what is inside it when the time is up."""
        return self._timed() if math.isfinite(self._soonest._deadline) else nullcontext()

    @asynccontextmanager
    async def _timed(self) -> AsyncIterator[None]:
        self.check_time()
        try:
            async with asyncio.timeout(self._soonest._deadline - time.monotonic()) as timer:
                yield
        except TimeoutError:
            if timer.expired():
                raise self._late() from None
            raise

    @property
    def ran_out(self) -> bool:
        """This budget or one around it has refused something, and not only one inside it."""
        return any(budget._refused for budget in self._chain)

    @property
    def counts_tokens(self) -> bool:
        return any(b.limits.tokens is not None or b.limits.cost is not None for b in self._chain)

    def check_price(self, model: str, price: Price | None) -> None:
        if price is None and any(budget.limits.cost is not None for budget in self._chain):
            raise SetupError(
                f"a limit on money cannot be kept, because the price of {model} is not known: "
                "give it with --price IN,OUT or the model's price=, or limit the tokens"
            )

    @asynccontextmanager
    async def reserve(self, prompt: int, samples: int, model_info: ModelInfo) -> AsyncIterator[int]:
        """Hold the most that a call can use, and give the tokens that each reply may have."""
        longest = model_info.reply or _share_of(model_info.window)
        while (
            most := self._hold(prompt, samples, longest, model_info.price or Price(0, 0))
        ) is None:
            await asyncio.sleep(0.02)
        try:
            yield most.output_tokens // samples
        finally:
            with _lock:
                for budget in self._chain:
                    budget._held.remove(most)

    def _hold(self, prompt: int, samples: int, longest: int, price: Price) -> Usage | None:
        """None if calls now under way must end before it is known whether this one fits."""
        with _lock:
            room, cause, limit, tightest = min(
                (room for budget in self._chain for room in budget._rooms(prompt, price)),
                key=lambda room: room[0],
            )
            reply = int(min(room / samples, longest))
            if reply < longest and tightest._held:
                return None
            if reply < _SHORTEST_REPLY:
                reason = f"the next model call might pass the limit of {limit}"
                raise tightest._refuse(cause, reason)
            most = Usage(prompt, reply * samples, cost=price.of(prompt, reply * samples))
            for budget in self._chain:
                budget._held.append(most)
            return most

    def _rooms(self, prompt: int, price: Price) -> Iterator[tuple[float, Cause, str, "Budget"]]:
        """For each limit, the output tokens that it leaves after this prompt."""
        used, limits = sum(self._held, self.usage), self.limits
        if limits.tokens is not None:
            room = limits.tokens - used.total_tokens - prompt
            yield room, "token_limit", f"{limits.tokens:,} tokens", self
        if limits.cost is not None:
            left = limits.cost - (used.cost or 0) - price.of(prompt, 0)
            free = _LONGEST_REPLY * 1e9 if left >= 0 else 0
            affordable = left / price.of(0, 1) if price.output else free
            yield affordable, "cost_limit", f"${limits.cost:g}", self

    def _late(self) -> StopRun:
        soonest = self._soonest
        reason = f"the time limit of {soonest.limits.seconds:g} s was reached"
        return soonest._refuse("time_limit", reason)

    def _refuse(self, cause: Cause, reason: str) -> StopRun:
        self._refused = True
        return StopRun("budget", reason, cause=cause, wrap_up=cause == "step_limit")


def _share_of(window: int | None) -> int:
    return min(max(window // 8, _REPLY), window // 4, _LONGEST_REPLY) if window else _REPLY

"""Calling a model: journaled, within the budget, and retried when its server is busy."""

import asyncio
import json
import random
import time
from collections.abc import Awaitable
from contextlib import nullcontext
from dataclasses import replace
from functools import lru_cache, partial
from itertools import zip_longest

from bethink.core.errors import (
    AdaptedError,
    ContextOverflowError,
    ModelError,
    RateLimitError,
    RefusedError,
    UnavailableError,
)
from bethink.core.events import Event, Overflowed, Replied
from bethink.core.messages import History, Message
from bethink.core.model import Completion, DeltaCallback, Model, Prompt, Request
from bethink.core.stop import StopRun
from bethink.core.text import shared_start
from bethink.runtime import tracing
from bethink.runtime.budget import Budget
from bethink.runtime.execution import describe_error
from bethink.runtime.scope import BoundModel, RunScope, describe

_LONGEST_WAIT, _LONGEST_WAIT_WITH_FALLBACK = 120, 1  # seconds
_FRAME = 16  # tokens that a chat template may put around a message or a tool
_PREAMBLE = 300  # and before the tools
_IMAGE = 5000  # tokens; an allowance, since each model counts them its own way


async def complete(run: RunScope, model: BoundModel, request: Request, *, step: bool) -> Completion:
    """Raises ContextOverflowError, at the same point each time that the run is replayed."""

    async def perform(run: RunScope) -> Replied | Overflowed:
        started, sent = time.monotonic(), list[Prompt]()
        try:
            with run.budget.step() if step else nullcontext():
                async with run.budget.in_time():
                    got, used = await _put(run, model, request, step, sent)
        except ContextOverflowError as error:
            return Overflowed(str(error), error.window)
        prompt, seconds = run.log.link(request.history), round(time.monotonic() - started, 3)
        name = "" if used is model else used.model.name
        added = run.log.reference(_addition(sent[-1], request.history))
        return Replied(
            prompt, got.replies, got.usage, seconds, got.native, step, got.odds, name, added
        )

    def stands(event: Event) -> bool:
        return isinstance(event, Overflowed) or (isinstance(event, Replied) and event.step == step)

    outcome = await run.once(
        request.digest, perform, partial(_difference, run, request), stands=stands
    )
    if isinstance(outcome, Overflowed):
        raise ContextOverflowError(outcome.message, outcome.window)
    return Completion(outcome.replies, outcome.usage, outcome.native, outcome.odds)


def _addition(prompt: Prompt, history: History) -> Message:
    sent, given = (
        first.text if (first := next(iter(messages), None)) and first.role == "system" else ""
        for messages in (prompt.messages, history)
    )
    return _system_message(sent.removeprefix(given))


_system_message = lru_cache(64)(partial(Message, "system"))  # so that its digest is kept


async def _put(
    run: RunScope, bound: BoundModel, request: Request, step: bool, sent: list[Prompt]
) -> tuple[Completion, BoundModel]:
    """The reply of this model, or of the first of its fallbacks that can be reached."""
    if not bound.failures:
        is_streamed = step and request.samples == 1 and not request.text_format

        def send(prompt: Prompt) -> Awaitable[Completion]:
            sent.append(prompt)
            return _send(run, bound, request.history, run.on_delta if is_streamed else None, prompt)

        try:
            return await bound.put(request, bound.info, send, run.emit_notice), bound
        except ContextOverflowError:
            raise
        except ModelError as error:
            reason = f"{bound.model.name}: {error}"
            if bound.fallback is None:
                cause = "request_refused" if isinstance(error, RefusedError) else "model_error"
                raise StopRun("failed", reason, cause=cause) from error
            bound.failures.append(reason)
            await run.emit_notice(
                "fallback", f"{reason}; falling back to {bound.fallback.model.name}"
            )
    assert bound.fallback
    return await _put(run, bound.fallback, request, step, sent)


async def _send(
    run: RunScope,
    bound: BoundModel,
    history: History,
    on_delta: DeltaCallback | None,
    prompt: Prompt,
) -> Completion:
    """The only layer that retries: clients are made with their own retries off."""
    about, attempt = tracing.of_model(bound.model.name, run.id), 0
    if on_delta or run.attempt:
        prompt = replace(prompt, on_delta=on_delta, varied=prompt.varied or run.attempt > 0)
    while True:
        if run.budget.admit:
            await run.budget.admit("model")
        if on_delta:
            on_delta("start", "")
        try:
            with tracing.span("chat", str(about["gen_ai.request.model"]), dict(about)) as span:
                async with run.concurrency.passed():
                    completion = await _send_once(run, bound, history, prompt)
                span |= tracing.of_usage(completion.usage)
            return completion
        except AdaptedError as error:
            await run.emit_notice("parameter", str(error))
        except UnavailableError as error:
            wait, attempt = error.retry_after, attempt + 1
            if wait is None:
                wait = _backoff(error, attempt)
            if bound.fallback and (attempt > 1 or wait > _LONGEST_WAIT_WITH_FALLBACK):
                raise
            if wait > _LONGEST_WAIT:
                raise ModelError(f"{error} (it asks for a wait of {wait:.0f} s)") from error
            if attempt > run.retries:
                raise ModelError(f"{error} (tries: {attempt})") from error
            await run.emit_notice(
                "retry", f"{error}; retry {attempt} of {run.retries} in {wait:.1f} s"
            )
            await asyncio.sleep(wait)


def _backoff(error: UnavailableError, attempt: int) -> float:
    """Four retries of a rate limit take over a minute, which outlasts a limit for each minute."""
    first, growth, longest = (2.5, 3, 60) if isinstance(error, RateLimitError) else (0.5, 2, 30)
    return float(min(first * growth ** min(attempt - 1, 9), longest) * random.uniform(0.75, 1))


async def _send_once(
    run: RunScope, bound: BoundModel, history: History, prompt: Prompt
) -> Completion:
    if not run.budget.counts_tokens:
        return _charged(await _complete(bound.model, prompt), bound, run.budget)
    most = _most_tokens(run, history, prompt)
    async with run.budget.reserve(most, prompt.samples, bound.info) as longest:
        completion = await _complete(bound.model, replace(prompt, max_tokens=longest))
        if not completion.usage.total_tokens:  # a server that counts nothing must not run free
            written = sum(map(_size, completion.replies))
            guess = replace(completion.usage, input_tokens=most, output_tokens=written)
            completion = replace(completion, usage=guess)
        return _charged(completion, bound, run.budget)


async def _complete(model: Model, prompt: Prompt) -> Completion:
    try:
        return await model.complete(prompt)
    except (ConnectionError, TimeoutError) as error:  # from a model of the user's own
        raise UnavailableError(describe_error(error)) from error


def _charged(completion: Completion, bound: BoundModel, budget: Budget) -> Completion:
    usage, price = completion.usage, bound.info.price
    if price and usage.cost is None:
        usage = replace(usage, cost=price.of(usage.input_tokens, usage.output_tokens))
    if not usage.model_calls:
        usage = replace(usage, model_calls=1)
    budget.spend(usage)
    return completion if usage is completion.usage else replace(completion, usage=usage)


def _most_tokens(run: RunScope, history: History, prompt: Prompt) -> int:
    """What the server counted for the start of this prompt, and a token a byte for the rest."""
    added = 0
    while history.last and history.parent is not None:
        if counted := run.log.prompt_tokens.get(history.digest):
            return counted + added
        added, history = added + _size(history.last), history.parent
    tools = (json.dumps([t.name, t.description, t.parameters]) for t in prompt.tools)
    offer = sum(len(tool) + _FRAME for tool in tools)
    return sum(map(_size, prompt.messages)) + (offer and offer + _PREAMBLE)


def _size(message: Message) -> int:
    parts = [message.text, *(f"{call.id}{call.name}{call.arguments}" for call in message.calls)]
    parts += (file.text for file in message.files)
    opaque = len(json.dumps(message.native)) if message.native else 0
    attached = _IMAGE * (len(message.images) + len(message.files))
    return sum(len(part.encode()) + _FRAME for part in parts) + opaque + attached


def _difference(run: RunScope, request: Request, recorded: Event | None) -> str:
    if not isinstance(recorded, Replied):
        return f"the model is now asked where the journal has {describe(recorded)}"
    before = run.log.history(recorded.prompt)
    for old, new in zip_longest(before, request.history, fillvalue=Message("note", "")):
        if old != new:
            start = max(0, shared_start(old.text, new.text) - 30)
            was, now = (message.text[start : start + 150] for message in (old, new))
            return f"the model was sent {was!r} and would now be sent {now!r}"
    return "the tools, the examples or the strategy have changed"

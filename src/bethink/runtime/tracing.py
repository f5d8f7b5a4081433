"""OpenTelemetry spans, by the GenAI conventions. They hold no prompt, argument or result."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from bethink.core.model import Usage

Attributes = dict[str, str | int]

_PROVIDERS = {"gemini": "gcp.gemini"}


@contextmanager
def span(operation: str, subject: str, attributes: Attributes) -> Iterator[Attributes]:
    """What is added to the attributes inside it is recorded too.

    A program that has set up tracing has imported it, so no other pays for the import.
    """
    if (trace := sys.modules.get("opentelemetry.trace")) is None:
        yield attributes
        return
    attributes["gen_ai.operation.name"] = operation
    with trace.get_tracer("bethink").start_as_current_span(
        f"{operation} {subject}".strip(),
        kind=trace.SpanKind.CLIENT if operation == "chat" else trace.SpanKind.INTERNAL,
        attributes=attributes,
        record_exception=False,  # its message may quote the conversation
        set_status_on_exception=False,
    ) as opened:
        try:
            yield attributes
        except Exception as error:
            attributes["error.type"] = getattr(error, "status", None) or type(error).__name__
            raise
        finally:
            opened.set_attributes(attributes)
            if "error.type" in attributes:
                opened.set_status(trace.StatusCode.ERROR)


def of_model(name: str, run_id: str) -> Attributes:
    provider, _, model = name.partition(":")
    return {
        "gen_ai.provider.name": _PROVIDERS.get(provider, provider),
        "gen_ai.request.model": model or provider,
        "bethink.run.id": run_id,
    }


def of_usage(usage: Usage) -> Attributes:
    return {
        "gen_ai.usage.input_tokens": usage.input_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens,
        "gen_ai.usage.cache_write.input_tokens": usage.cache_write_tokens,
    }

"""Errors as the services word them."""

import pytest

from bethink.core.errors import ContextOverflowError, RefusedError, UnavailableError
from bethink.models.failures import failure, reply_limit

TOO_LARGE = "Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 31538."


def error(status, words, **headers):
    return failure(status, {"error": {"message": words}}, headers)


@pytest.mark.parametrize(
    ("words", "window"),
    [
        ("This model's maximum prompt length is 131072 but the request contains 537812", 131072),
        ("Input is too long for requested model.", None),
        ("Your request exceeded model token limit: 262144 (requested: 291351)", 262144),
        ("Range of input length should be [1, 129024]", 129024),
        ("Prompt exceeds max length", None),
        ("Prompt 超长", None),
        ("Invalid request: Input token length too long", None),
        ("tokens to keep from the initial prompt is greater than the context length", None),
        ("40000 tokens, too large for model with 32768 maximum context length", 32768),
        ("Input length (265330) exceeds model's maximum context length (262144).", 262144),
        ("The input (9000 tokens) is longer than the model's context length (8192 tokens).", 8192),
        ("The prompt (length 5000) is longer than the maximum model length of 4096.", 4096),
        ("prompt token count of 12000 exceeds the limit of 8000", 8000),
        ("Input tokens exceed the configured limit of 272000 tokens.", 272000),
        ("Input length 9000 exceeds the maximum allowed input length of 8,192 tokens.", 8192),
        (
            "Please reduce the length of the messages. Current length is 9000 while limit is 8192",
            8192,
        ),
        ("`inputs` tokens + `max_new_tokens` must be <= 4096. Given: 5000", 4096),
        ("invalid params, context window exceeds limit (2013)", None),
        ("Your input exceeds the context window of 128k tokens.", None),
    ],
)
def test_an_overflow_and_its_window_are_recognised(words, window):
    found = error(400, words)
    assert (type(found), found.window) == (ContextOverflowError, window)


@pytest.mark.parametrize(
    "words",
    [
        "Invalid 'input[3].call_id': string too long. Expected a string with maximum length 64",
        "Invalid schema for function 'f': In context=('size',), array schema missing items.",
        "messages.0.content.1.image.source.base64: image exceeds 5 MB maximum",
    ],
)
def test_other_refusals_are_no_overflow(words):
    assert type(error(400, words)) is RefusedError


def test_a_request_over_a_whole_minutes_limit_is_an_overflow():
    assert error(429, TOO_LARGE).window == 30000


@pytest.mark.parametrize(
    ("words", "wait"),
    [
        (
            "Limit 30000, Used 29000, Requested 2000. Please try again in 2.5s.",
            2.5,
        ),
        ("Rate limit reached. Please try again in 120ms.", 0.12),
        ("Rate limit reached on tokens per day (TPD). Please try again in 7m12.5s.", 432.5),
        ("Requests have exceeded token rate limit. Please retry after 6 seconds.", 6),
        ("Too many tokens, please wait before trying again.", None),
    ],
)
def test_the_wait_is_read_from_the_words(words, wait):
    found = error(429, words)
    assert isinstance(found, UnavailableError) and found.retry_after == wait


@pytest.mark.parametrize(
    ("words", "headers"),
    [
        ("Insufficient balance or no resource package. Please recharge.", {}),
        ("Rate limit exceeded: free-models-per-day.", {}),
        ("Quota exceeded for metric: generate_content_free_tier_requests, limit: 0", {}),
        ("Slow down.", {"x-should-retry": "false"}),
    ],
)
def test_a_429_that_no_wait_can_cure_is_final(words, headers):
    assert not isinstance(error(429, words, **headers), UnavailableError)


def test_a_range_for_max_tokens_is_read():
    assert (
        reply_limit("Invalid max_tokens value, the valid range of max_tokens is [1, 8192]") == 8192
    )

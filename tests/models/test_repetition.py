import json

import pytest

from bethink.models.local.repetition import is_cycling

PARAGRAPH = " ".join(f"Step {number} is done." for number in range(30)) + "\n"


@pytest.mark.parametrize(
    "text", ["SELECT 1 WHERE" + " a = 'b' AND" * 30, f"So:\n{PARAGRAPH * 2}", "0" * 302]
)
def test_a_reply_that_cycles_is_found(text):
    assert is_cycling(text)


def test_a_reply_that_only_reuses_text_goes_on_to_its_end():
    mails = "\n".join(json.dumps({"to": to, "body": PARAGRAPH}) for to in ("ann", "bo", "cy"))
    for text in (PARAGRAPH, mails, "ha " * 50, f"{PARAGRAPH}That is:\n{PARAGRAPH}"):
        assert not any(is_cycling(text[:end]) for end in range(len(text) + 1))

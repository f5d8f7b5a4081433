"""The prompts and grammars that each strategy sends. To change one on purpose, see record.py."""

import json

import pytest

from compat.record import PROMPTS, requests_of
from compat.scenarios import MODES, SCENARIOS

SNAPSHOT = json.loads(PROMPTS.read_text(encoding="utf-8"))


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_same_requests_are_sent(scenario):
    for mode in MODES:
        requests = SNAPSHOT["requests"][f"{scenario}.{mode}"]
        expected = [[SNAPSHOT["texts"][key] for key in keys.split()] for keys in requests]
        assert requests_of(scenario, mode) == expected, mode

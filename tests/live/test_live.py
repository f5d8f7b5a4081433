"""The shared cases on real services, which charge for them. Keys come from the environment.

BETHINK_LIVE="openai:NAME anthropic:NAME" pytest tests/live
"""

import os

import pytest

from live.cases import Cases

# Read on import, since each test begins with these scrubbed.
ENVIRONMENT = {k: v for k, v in os.environ.items() if not k.startswith(("BETHINK_", "PYTEST_"))}
MODELS = os.environ.get("BETHINK_LIVE", "").replace(",", " ").split()


class TestLive(Cases):
    __test__ = bool(MODELS)

    @pytest.fixture(params=MODELS)
    def model(self, request, monkeypatch):
        for name, value in ENVIRONMENT.items():
            monkeypatch.setenv(name, value)
        return request.param

    @pytest.fixture
    def script(self):
        """A real model needs none."""
        return lambda *replies: None

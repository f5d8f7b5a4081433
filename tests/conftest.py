import os
from pathlib import Path

import pytest
from hypothesis import settings

from loopback import ChatServer

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=150, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _alone(tmp_path, monkeypatch):
    """No test sees the user's keys, runs, indexes or `.env`."""
    for name in [name for name in os.environ if name.startswith(("OPENAI_", "BETHINK_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("BETHINK_STORE", str(tmp_path / "runs.db"))
    monkeypatch.setenv("BETHINK_CACHE", str(tmp_path / ".cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def server(monkeypatch):
    with ChatServer() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        yield server
    assert server.complaints == []


@pytest.fixture
def shared():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the benchmark data is not at ../shared/data")
    return folder

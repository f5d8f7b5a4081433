import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

from loopback import ChatServer

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=150, database=None)
settings.load_profile("quick")

NEEDS = {
    ("bwrap",): (
        "test_sandbox",
        "test_example_debugging",
        "[code.md]",
        "test_code",
        "[learning.md]",
        "[scorers.py]",
        "[reflexion.py]",
    ),
    ("chromium", "google-chrome"): ("test_browser", "test_example_operations", "[viewer.py]"),
}


def pytest_addoption(parser):
    parser.addoption("--postgres", action="store_true", help="give each test a PostgreSQL store")


def pytest_collection_modifyitems(items):
    for programs, names in NEEDS.items():
        if not any(map(shutil.which, programs)):
            for item in (item for item in items if any(name in item.nodeid for name in names)):
                item.add_marker(pytest.mark.skip(f"{programs[0]} is not installed"))


@pytest.fixture(autouse=True)
def _alone(tmp_path, monkeypatch, request):
    """No test sees the user's keys, runs, indexes or `.env`."""
    ours = ("OPENAI_", "ANTHROPIC_", "GEMINI_", "GOOGLE_", "OLLAMA_", "BETHINK_", "TEMPORAL_")
    for name in [name for name in os.environ if name.startswith(ours)]:
        monkeypatch.delenv(name)
    server = request.config.getoption("postgres") and request.getfixturevalue("postgres")
    monkeypatch.setenv("BETHINK_STORE", server.new_store() if server else str(tmp_path / "runs.db"))
    monkeypatch.setenv("BETHINK_CACHE", str(tmp_path / ".cache"))
    monkeypatch.setenv("BETHINK_EMBEDDINGS", "off")
    monkeypatch.setenv("BETHINK_THREADS", "1")  # with more, they wait for cores that tests hold
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / ".state"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.chdir(tmp_path)
    yield
    if server:
        server.hang_up()


@pytest.fixture(scope="session")
def postgres():
    from servers import Postgres

    with Postgres() as server:
        yield server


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

import pytest

from bethink.cluster import Cluster
from cluster import fleet
from servers import Temporal


@pytest.fixture(scope="session")
def temporal():
    with Temporal() as server:
        yield server


@pytest.fixture
def cluster(temporal, server, monkeypatch, tmp_path):
    """Each test has a store, a queue, and workflow ids of its own."""
    server.script = fleet.reply
    monkeypatch.setenv("TEMPORAL_ADDRESS", temporal.address)
    monkeypatch.setenv("TEMPORAL_TASK_QUEUE", tmp_path.name)
    return Cluster()


@pytest.fixture
def workers(cluster):
    with fleet.Workers() as started:
        yield started

"""The fixtures of the conformance suite. (PYTEST_DONT_REWRITE: it is imported before it is
registered as a plugin.)"""

from pathlib import Path

import certifi
import pytest

from bethink import Agent
from live.cases import TASK, deltas, locker_of
from services import SERVICES, Chat


def only(*kinds):
    return pytest.mark.parametrize("service", kinds, indirect=True)


@pytest.fixture(scope="session")
def one_certificate(tmp_path_factory):
    """Each SDK client loads every trusted certificate, which would be most of the suite's time."""
    bundle, end = Path(certifi.where()).read_text(encoding="utf-8"), "-----END CERTIFICATE-----"
    file = tmp_path_factory.mktemp("trust") / "one.pem"
    file.write_text(bundle[bundle.index("-----BEGIN") : bundle.index(end) + len(end)])
    return file


@pytest.fixture
def nothing_leaves(monkeypatch, tmp_path, one_certificate):
    """No profile of the user's is found, and a request for a real host goes nowhere."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("SSL_CERT_FILE", str(one_certificate))
    with Chat() as nowhere:
        for name in ("http_proxy", "https_proxy"):
            monkeypatch.setenv(name, nowhere.host)
        yield


@pytest.fixture(params=SERVICES)
def service(request, nothing_leaves):
    with request.param() as service:
        yield service
    assert service.complaints == []


@pytest.fixture(params=["plain", "streamed"])
def run(request):
    """A run of an agent, once plain and once streamed."""

    def run(model, tools=(locker_of,), task=TASK, **settings):
        agent = Agent(model, tools, **settings)
        if request.param == "plain":
            return agent.run(task)
        stream = agent.stream(task)
        answer = deltas(stream, "answer")
        assert stream.result.status != "done" or answer == stream.result.answer
        return stream.result

    return run

import pytest

from served import Desk, Served


@pytest.fixture
def desk():
    desk = Desk()
    yield desk
    desk.gate.set()


@pytest.fixture
def serve(desk):
    """Starts a server. Those of one test share its store, as processes would."""
    started = []

    def start(agent=None, **options):
        started.append(Served(agent or desk.agent(), **options))
        return started[-1]

    yield start
    desk.gate.set()
    for one in started:
        one.stop()


@pytest.fixture
def served(serve):
    return serve()

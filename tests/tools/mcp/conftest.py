import psutil
import pytest

from bethink.tools.mcp.pool import pool
from tools.mcp.rig import WebServer, pids


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def _no_orphans():
    yield
    pool().close_all()
    assert [pid for pid in pids() if psutil.pid_exists(pid)] == []


@pytest.fixture
def web():
    server = WebServer()
    server.start()
    yield server
    server.stop()

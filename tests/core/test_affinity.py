import asyncio
import functools
import signal
import sqlite3
import threading
from types import SimpleNamespace

import pytest

from bethink import Agent, Call, tool
from bethink.testing import ScriptedModel

SLOW_QUERY = "with recursive n(i) as (select 1 union all select i + 1 from n) select max(i) from n"


def connect(**options):
    db = sqlite3.connect(":memory:", **options)
    db.execute("create table t as select 41 as n")
    return db


def agent_for(function, calls=1, **options):
    made = tool(function, name="probe", **{"effect": "read", **options})
    return Agent(ScriptedModel([[Call("probe", {"n": n}) for n in range(calls)], "ok"]), [made])


def seen(result):
    return [one.text for one in result.steps[0].observations]


class Shop:
    def __init__(self):
        self.store = SimpleNamespace(connections={"main": connect()})

    def _rows(self, n):
        return self.store.connections["main"].execute("select n + ? from t", [n])

    def stock(self, n: int):
        yield from self._rows(n)

    def thread(self, n: int):
        return threading.current_thread().name


def query(db, n: int):
    return db.execute("select n + ? from t", [n])


def by_closure():
    cursor = connect().cursor()
    return lambda n: cursor.execute("select n + ? from t", [n]).fetchall()


def by_global():
    globals()["DB"] = connect()
    return lambda n: query(DB, n)  # noqa: F821


def by_default():
    return lambda n, db=connect(): query(db, n)  # noqa: B008


def by_cache():
    @functools.cache
    def database():
        return sqlite3.connect(":memory:")

    return lambda n: database().execute("select 41 + ?", [n])


def on_first_use():
    state = SimpleNamespace(db=None)

    def read(n):
        state.db = state.db or sqlite3.connect(":memory:")
        return state.db.execute("select 41 + ?", [n])

    return read


def open_database():
    return sqlite3.connect(":memory:")


def in_a_global_on_first_use():
    def read(n):
        global LATE
        LATE = LATE or open_database()
        return LATE.execute("select 41 + ?", [n])

    globals()["LATE"] = None
    return read


def by_thread_local():
    local = threading.local()
    local.n = 41
    return lambda n: [[local.n + n]]


def by_recorded_owner():
    class Handle:
        def __init__(self):
            self.owner = threading.get_ident()

        def __call__(self, n):
            return [[41 + n]] if threading.get_ident() == self.owner else "another thread"

    return Handle()


def streamed(agent):
    stream = agent.stream("Go")
    list(stream)
    return stream.result


@pytest.mark.parametrize(
    "run", [lambda agent: agent.run("Go"), streamed, lambda agent: asyncio.run(agent.arun("Go"))]
)
@pytest.mark.parametrize(
    "make",
    [
        *(by_closure, by_global, by_default, by_cache, on_first_use, by_thread_local),
        in_a_global_on_first_use,
        *(by_recorded_owner, lambda: Shop().stock, lambda: functools.partial(query, connect())),
    ],
)
def test_a_thread_bound_object_works_as_in_a_script(make, run):
    function = make()
    assert seen(run(agent_for(function, calls=2))) == ["[[41]]", "[[42]]"]
    assert list(function(2)) in ([(43,)], [[43]])


def test_a_side_effect_before_the_query_happens_once():
    db, sent = connect(), []

    def send(n):
        sent.append(n)
        db.execute("insert into t values (?)", [n])

    agent_for(send, effect="external").run("Go")
    assert (sent, db.execute("select n from t").fetchall()) == ([0], [(41,), (0,)])


def test_a_check_may_use_the_connection_too():
    db = connect()
    agent = Agent(ScriptedModel(["40", "41"]), check=lambda n: query(db, 0).fetchone() == (int(n),))
    assert agent.run("n?").answer == "41"


def test_a_tool_may_set_an_alarm():
    def read(n):
        signal.signal(signal.SIGALRM, signal.getsignal(signal.SIGALRM))
        return signal.alarm(0)

    assert seen(agent_for(read).run("Go")) == ["0"]


def test_other_tools_still_run_side_by_side():
    shared, local, both = connect(check_same_thread=False), threading.local(), threading.Barrier(2)

    def read(n):
        local.db = sqlite3.connect(":memory:")
        both.wait(10)
        return query(shared, n)

    assert seen(agent_for(read, calls=2).run("Go")) == ["[[41]]", "[[42]]"]
    assert seen(agent_for(Shop().thread).run("Go")) != [threading.current_thread().name]


def test_a_query_that_times_out_is_interrupted():
    db = connect()
    result = agent_for(lambda n: db.execute(SLOW_QUERY).fetchall(), timeout=0.2).run("Go")
    assert (result.status, "gave no result" in seen(result)[0]) == ("done", True)
    assert query(db, 0).fetchall() == [(41,)]


def test_ctrl_c_in_the_tool_stops_the_run_and_the_call_is_not_repeated():
    db, sent = connect(), []

    def send(n):
        sent.append(query(db, n).fetchone())
        signal.default_int_handler(signal.SIGINT, None)

    agent = agent_for(send, effect="external")
    with pytest.raises(KeyboardInterrupt):
        agent.run("Go", id="cut")
    assert (agent.resume("cut").status, sent) == ("in_doubt", [(41,)])

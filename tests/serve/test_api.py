"""The JSON API, and the checks before every route."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from starlette.applications import Starlette
from starlette.routing import Mount

import bethink
from bethink import Call
from bethink.serve import App, User, app
from bethink.testing import ScriptedModel
from served import TOKEN, Chat, wait_until


def events_of(lines):
    """Each as its id or name, and its data."""
    label = None
    for line in lines:
        field, _, value = line.partition(": ")
        if field == "data":
            yield label, json.loads(value)
        label = value if field in ("id", "event") else None


def decide(served, run, kind, **more):
    body = {"about": run["question"]["id"], "kind": kind, **more}
    return served.http.post(f"/api/runs/{run['id']}/decision", json=body)


def test_runs_form_conversations_that_are_listed_in_pages(served):
    first, other = served.run("a"), served.run("x")
    second = served.run("b", after=first["id"])
    assert (second["answer"], second["conversation"]) == ("a | b", first["id"])

    def listed(path, **query):
        [found] = served.http.get(path, params=query).json().values()
        return [one["task"] for one in found]

    assert listed("/api/conversations") == ["x", "a"]
    assert listed("/api/conversations", before=other["id"]) == ["a"]
    assert listed(f"/api/conversations/{first['id']}") == ["b", "a"]
    assert listed("/api/runs", limit=2) == ["b", "x"]


def test_a_file_is_attached(served):
    data = base64.b64encode(b"Height: 40 cm").decode()
    run = served.run("Read it", files=[{"name": "a.txt", "data": data}])
    assert run["files"] == ["a.txt"] and "Height: 40 cm" in run["answer"]


def test_a_key_makes_a_retry_do_its_work_once(serve, desk):
    servers = serve(), serve()

    def post(number, task="ship lamp"):
        http, key = servers[number % 2].http, {"Idempotency-Key": "k"}
        return http.post("/api/runs", json={"task": task}, headers=key)

    with ThreadPoolExecutor(4) as pool:
        assert {one.json()["answer"] for one in pool.map(post, range(4))} == {"Shipped lamp."}
    assert (post(0, "ship rug").status_code, desk.effects) == (409, ["lamp"])


def test_a_decision_counts_once_and_lapses_with_a_follow_up(served, desk):
    run, other = served.run("refund lamp"), served.run("refund desk")
    assert decide(served, run, "approve", args={"colour": 1}).status_code == 400
    assert decide(served, run, "approve", args={"item": "rug"}).json()["status"] == "done"
    assert decide(served, run, "approve").status_code == 409
    served.run("never mind", after=other["id"])
    assert decide(served, other, "approve").status_code == 409
    assert desk.effects == ["refund rug"]


def test_events_go_on_from_the_last_one_seen_on_another_server(serve, desk):
    first, second = serve(), serve()
    path = f"/api/runs/{first.run('slow lamp', wait=False)['id']}/events"
    with first.http.stream("GET", path) as response:
        seen = []
        for label, event in events_of(response.iter_lines()):
            seen += [(label, event)] if label else []
            if event["type"] == "Called":
                break
    with second.http.stream("GET", path, headers={"Last-Event-ID": seen[-1][0]}) as response:
        desk.gate.set()
        *rest, (name, result) = events_of(response.iter_lines())
    assert (name, result["answer"], desk.effects) == ("result", "Shipped lamp.", ["lamp"])
    assert seen + rest == [(str(n), event) for n, event in enumerate(result["events"], 1)]


def test_a_specialists_steps_are_streamed(serve, desk):
    specialist = desk.agent().as_tool("shipper", "Ships.")
    model = ScriptedModel([Call("shipper", {"task": "slow lamp"}), "Done."])
    served = serve(bethink.Agent(model, [specialist]))
    path = f"/api/runs/{served.run('Go', wait=False)['id']}/events"
    with served.http.stream("GET", path) as response:
        desk.gate.set()
        nested = [e["event"] for _, e in events_of(response.iter_lines()) if "event" in e]
    assert [one["text"] for one in nested if one["type"] == "Observed"] == ["Shipped lamp."]


def test_stop_lets_the_call_under_way_finish(served, desk):
    run = served.run("slow lamp", wait=False)
    desk.entered.wait(30)
    with pytest.raises(httpx.ReadTimeout):
        served.http.post(f"/api/runs/{run['id']}/stop", timeout=0.3)
    desk.gate.set()
    stopped = served.http.post(f"/api/runs/{run['id']}/stop").json()
    assert (stopped["status"], stopped["cause"], desk.effects) == ("failed", "cancelled", ["lamp"])
    assert "Observed" in [event["type"] for event in stopped["events"]]


def test_a_failed_run_can_be_resumed(served, desk):
    desk.outages = 1
    run = served.run("ship lamp")
    assert run["cause"] == "model_error"
    assert served.http.post(f"/api/runs/{run['id']}/resume").json()["answer"] == "Shipped lamp."


def test_a_client_is_not_shown_the_instructions_or_the_world(serve, desk):
    agent = desk.agent(instructions=lambda context: "SECRET", metadata={"key": "SECRET"})
    served = serve(agent, user=lambda request: User("kim", {"plan": "SECRET"}))
    run = served.run("ship lamp")
    assert "SECRET" not in json.dumps(run) + served.http.get(f"/api/runs/{run['id']}/events").text


def test_users_have_their_own_world_deps_and_conversations(serve, desk):
    async def identify(request):
        name = request.headers.get("x-user")
        return name and User(name, deps=name.upper())

    served = serve(user=identify)
    assert served.http.get("/api/runs").status_code == 401
    served.http.headers["X-User"] = "kim"
    assert served.run("whoami user")["answer"] == "kim with KIM"
    spoofing = Chat(served, user="lee", extra_headers={"X-User": "kim"})
    assert spoofing.say("whoami user") == "kim with KIM"
    run = served.run("refund lamp")
    served.http.headers["X-User"] = "lee"
    path = f"/api/runs/{run['id']}"
    refused = [
        *(
            served.http.get(one)
            for one in (path, f"{path}/events", f"/api/runs?before={run['id']}")
        ),
        *(served.http.post(f"{path}/{action}") for action in ("stop", "resume")),
        served.http.get(f"/api/conversations/{run['id']}"),
        served.http.post("/api/runs", json={"task": "hi", "after": run["id"]}),
        decide(served, run, "approve"),
    ]
    assert {response.status_code for response in refused} == {404}
    assert served.http.get("/api/runs").json() == {"runs": []}


def test_a_user_who_may_not_approve_may_still_answer(serve):
    served = serve(user=lambda request: User("kim", can_approve=False))
    assert decide(served, served.run("refund lamp"), "approve").status_code == 403
    assert (
        "red" in decide(served, served.run("ask_user one"), "answer", text="red").json()["answer"]
    )


@pytest.mark.parametrize("header", ["", "Bearer wrong", "Bearer", f"Basic {TOKEN}", b"Bearer \xe9"])
def test_every_route_but_the_health_check_wants_the_token(served, header):
    for route in [*app._ROUTES, "GET /", "GET /missing", "GET /mcp"]:
        response = served.http.request(*route.split(), headers={"Authorization": header})
        assert response.status_code == 401, route
    assert served.http.get("/health", headers={"Authorization": header}).status_code == 200


def test_a_token_is_made_and_printed_if_none_is_set(desk, capsys, monkeypatch):
    assert App(desk.agent()).token in capsys.readouterr().err
    monkeypatch.setenv("BETHINK_TOKEN", "mine")
    assert (App(desk.agent()).token, capsys.readouterr().err) == ("mine", "")
    with pytest.raises(bethink.SetupError, match="authenticates"):
        App(desk.agent(), token=False)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://127.0.0.1:1", "Sec-Fetch-Site": "same-site"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Origin": "https://proxy.example", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Origin": "https://chat.example", "Sec-Fetch-Site": "cross-site"}, 200),
    ],
)
def test_another_sites_page_cannot_drive_it(serve, desk, headers, status):
    served = serve(token=False, user=lambda request: "kim", allow_origins=["https://chat.example"])
    response = served.http.post("/api/runs", json={"task": "ship lamp"}, headers=headers)
    assert (response.status_code, len(desk.effects)) == (status, status == 200)


@pytest.mark.parametrize("path", ["/api/runs", "/v1/chat/completions", "/mcp"])
def test_a_large_body_gets_413_with_or_without_its_length(serve, path):
    http = serve(max_body=1000).http
    for content in (b" " * 2_000_000, iter([b" " * 600] * 2)):
        response = http.post(path, content=content)
        assert (response.status_code, response.json()["error"]["code"]) == (
            413,
            "request_too_large",
        )


@pytest.mark.parametrize("body", [b"{", b"[]", b"\xff", b"[" * 100_000, b'{"task": 1}'], ids=len)
def test_a_malformed_body_gets_400(served, body):
    assert served.http.post("/api/runs", content=body).status_code == 400


def test_overload_gets_429_until_there_is_room(serve, desk):
    served = serve(max_runs=1)
    served.run("slow lamp", wait=False)
    refused = served.http.post("/api/runs", json={"task": "hi"})
    assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
    desk.gate.set()
    wait_until(lambda: served.http.post("/api/runs", json={"task": "hi"}).is_success)


def test_a_run_that_outlasts_the_drain_goes_on_in_the_next_server(serve, desk):
    old = serve()
    run = old.run("slow lamp", wait=False)
    desk.entered.wait(30)
    drained = old.drain(0)
    wait_until(lambda: old.http.get("/health").status_code == 503)
    assert old.http.post("/api/runs", json={"task": "hi"}).status_code == 503
    desk.gate.set()
    drained.result(30)
    assert bethink.Store().result(run["id"]).status == "unfinished"
    *_, (_, result) = events_of(serve().http.get(f"/api/runs/{run['id']}/events").iter_lines())
    assert (result["answer"], desk.effects) == ("Shipped lamp.", ["lamp"])


def test_it_can_be_mounted(serve):
    served = serve(wrap=lambda app: Starlette(routes=[Mount("/desk", app)]))
    assert served.http.post("/desk/api/runs", json={"task": "hi"}).json()["answer"] == "hi"

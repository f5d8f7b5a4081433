"""Branches of a search, which share one tab of real Chromium."""

from bethink import Agent, Browser, Call, Lats
from browsing import Site, click, go
from searching import Slow, in_turn, observed

FORM = '<form method="post" action="/sent/{}"><button>Send</button></form>'


def test_each_branch_reads_and_clicks_its_own_page():
    def script(messages):
        seen = observed(messages)
        page = f"{site.url}/{'a' if seen and '/a' in seen[0] else 'b'}"
        moves = [[go(f"{site.url}/a"), go(f"{site.url}/b")], [Call("browser_read", {})]]
        return [*moves, [click(1, "Send", page)], ["Sent."]][len(seen)]

    def prefers_a(state):
        return 0.9 if "/a" in state.receipts[0].observation.text else 0.6

    with Site() as site:
        site.pages = {f"/{name}": FORM.format(name) for name in "ab"} | {"/sent/a": "Thanks"}
        strategy = Lats(branches=2, search="bfs", judge=prefers_a)
        result = Agent(Slow(in_turn(script)), [Browser(sites=[site.url])], strategy=strategy).run(
            "Send it"
        )
    reads = [step for step in result.steps if step.calls[:1] == (Call("browser_read", {}),)]
    assert [step.observations[0].sources[0].location[-1] for step in reads] == [*"aabb"]
    assert (result.answer, site.posts) == ("Sent.", ["/sent/a"])

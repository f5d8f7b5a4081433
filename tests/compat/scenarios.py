"""The agents whose runs and prompts are pinned. The model's reply depends on the prompt alone."""

from dataclasses import replace

from bethink import (
    Agent,
    Call,
    Environment,
    Guards,
    Lats,
    Observation,
    Plan,
    Reflexion,
    Source,
    TreeOfThoughts,
    Verdict,
    Vote,
    tool,
)
from bethink.testing import ScriptedModel

INSTRUCTIONS, TASK = "You work for a lamp shop.", "Refund Ada's lamp"
ORDER, RECEIPT, ANSWER = "Order 17: a lamp, 40 €.", "Receipt 9.", "Refunded 40 €."
FIND, REFUND = Call("find", {"email": "ada@example.org"}), Call("refund", {"amount": 40})

MODES = {
    "native": {},
    "text": {"native": False},
    "small": {"native": False, "grammar": True},
    "fine-tuned": {"native": False, "grammar": True, "taught_on": 600},
}
WITHOUT_TOOLS = ["io", "cot", "cot-sc", "tot-bfs", "tot-dfs", "reflexion(cot)"]
WITH_TOOLS = [
    *("react", "act", "react-then-cot-sc", "cot-sc-then-react", "plan", "lats", "reflexion"),
    *("tot-bfs(react)", "plan(lats)", "plan(reflexion)", "lats(plan)", "reflexion(plan)"),
    *("reflexion(lats)", "tot-dfs(plan)"),
]


class Model(ScriptedModel):
    def __init__(self, mode="native", script=None, **options):
        super().__init__(script or self.reply, **options)
        self.mode, self.requests = mode, []

    async def prepare(self):
        return replace(await super().prepare(), **MODES[self.mode])

    async def complete(self, prompt):
        self.requests.append(prompt)
        completion = await super().complete(prompt)
        return replace(completion, replies=completion.replies * prompt.samples)

    def reply(self, messages):
        system, last = messages[0].text, messages[-1].text
        everything = "\n".join(message.text for message in messages)
        if "one of these" in system or "most promising" in everything or "Will this" in everything:
            label = "1" if "most promising" in everything else "sure"
            return "right" if "right, wrong" in system else label
        if "plan it" in last or "Split the question" in system:
            return "1. Pay the money back. [needs: none]"
        if "A try at a task has failed" in system:
            return "Next time, give the amount."
        if "Use the tools" not in system and "refund(" not in system:
            agrees = RECEIPT in everything or "Look it up" not in everything
            return f"Thought: It cost 40 €.\nAnswer: {ANSWER}" if agrees else "Thought: Unsure."
        if RECEIPT in everything:
            return f"Thought: That is done.\nAnswer: {ANSWER}"
        call = REFUND if ORDER in everything else FIND
        return call if self.mode == "native" else f"Thought: Now to {call.tool}.\nAction: {call}"


def shop(paid, order=ORDER, **refund_options):
    async def find(email: str):
        """Find an order."""
        return Observation(order, (Source("Orders", "orders/17"),))

    async def refund(amount: int):
        """Pay money back."""
        paid.append(amount)
        if refund_options.get("timeout"):
            raise TimeoutError
        return RECEIPT

    return [tool(find, effect="read"), tool(refund, **refund_options)]


class Door:
    def reset(self, seed=None):
        return "A door.", {"valid_actions": ["open", "knock"]}

    def step(self, action):
        return "It opens.", 1, True, False, {}


def _escalate(state):
    return Verdict("escalate", "A person must see this.") if state.answer else None


def _gives_lesson(state):
    return bool(state.lessons) or "Give the amount."


def build(scenario, mode="native", *, waits=False, paid=None, store=None):
    """The agent for a scenario and its model. With `waits`, its run stops for a person."""
    paid = [] if paid is None else paid
    model, tools = Model(mode), shop(paid, approval=waits)
    options = {"strategy": scenario, "instructions": INSTRUCTIONS}
    match scenario:
        case "compaction":
            tools = shop(paid, ORDER + " It was packed with care." * 23, approval=waits)
            model = Model(mode, window=300)
            options |= {"strategy": "react", "guards": Guards(compact_at=0.4)}
        case "truncation":
            tools = shop(paid, ORDER + " It was packed with care." * 60, approval=waits)
            options |= {"strategy": "react", "guards": Guards(observation=600)}
        case "specialist":
            clerk = Agent(model, tools, store=store).as_tool("clerk", "Pays money back.")
            call = Call("clerk", {"task": TASK})
            lead = Model(
                mode, lambda sent: ANSWER if ANSWER in str([m.text for m in sent]) else call
            )
            return Agent(lead, [clerk], store=store), lead
        case "second-trial":
            options["strategy"] = Reflexion(evaluator=_gives_lesson)
        case "reviewed-plan":
            tools, options["strategy"] = shop(paid), Plan(review=waits)
        case "voted-search":
            options["strategy"] = Lats(search="bfs", branches=2, judge=Vote(votes=2))
        case "proposed-thoughts":
            options["strategy"] = TreeOfThoughts("react", generate="propose")
        case "critic":
            options |= {"strategy": "react", "critic": model}
        case "typed":
            script = model.reply
            model = Model(mode, lambda sent: _typed(script(sent)))
            options |= {"strategy": "react", "output": dict[str, int], "thoughts": "dense"}
        case "episode":
            model = Model(mode, lambda sent: Call("act", {"action": "open"}))
            tools, options["strategy"] = [Environment(Door)], "react"
        case "cot-sc-then-react":
            options["instructions"] += " Look it up."
        case _ if scenario in WITHOUT_TOOLS and waits:
            options["critic"] = _escalate
    return Agent(model, tools, store=store, samples=2, **options), model


def _typed(reply):
    return reply.replace(ANSWER, '{"euros": 40}') if isinstance(reply, str) else reply


FEATURES = ["compaction", "truncation", "specialist", "second-trial", "reviewed-plan"]
FEATURES += ["voted-search", "proposed-thoughts", "critic", "typed", "episode"]
SCENARIOS = [*WITHOUT_TOOLS, *WITH_TOOLS, *FEATURES]

"""An operations agent that refunds a customer in a CRM site, through a real browser.

Three things stand between the model and a wrong refund. A person approves each click, a critic
watches each step, and a check of the CRM's own records decides whether the work is done.

    BETHINK_MODEL=openai:NAME python examples/operations.py
"""

import secrets
import sys
import tempfile
from pathlib import Path

from crm import CRM, USER

import bethink

TASK = "Ada Lovelace's desk lamp arrived damaged. Refund what she paid for it."


def critic(state: bethink.State) -> bethink.Verdict | None:
    if any("The sign-in failed" in receipt.observation.text for receipt in state.latest):
        return bethink.Verdict("stop", "The sign-in failed, and more tries may lock the account.")
    if state.answer and state.receipts and state.receipts[-1].observation.error:
        return bethink.Verdict("retry", "Your last call failed. Look at the page, then answer.")
    return None


def operator(crm: CRM, password: str, profile: Path, model=None) -> bethink.Agent:
    def check(answer: str) -> bool | str:
        """Whatever the answer claims, the records decide."""
        refunds = {one.name: one.refunds for one in crm.customers.values() if one.refunds}
        if refunds == {"Ada Lovelace": [(40, "Damaged")]}:
            return True
        return f"That is not what was asked for. The CRM's refunds are: {refunds or 'none'}."

    browser = bethink.Browser(
        profile=profile,
        secrets={crm.url: {"password": password}},
        sites=[crm.url],
        approval=True,
    )
    instructions = f"You work in the CRM at {crm.url}/, as the user {USER}."
    return bethink.Agent(model, [browser], instructions=instructions, critic=critic, check=check)


def decide(result: bethink.Result) -> bethink.Decision:
    """The page that was seen last is the page that the click will be made on, or it is not made."""
    seen = [observation for step in result.steps for observation in step.observations]
    print(f"\n{seen[-1].text if seen else ''}\n\n{result.question.text}")
    if input("Approve? [y/N] ").strip().lower() == "y":
        return bethink.Decision.approve()
    return bethink.Decision.deny()


def main(model=None) -> int:
    password = secrets.token_urlsafe()
    with CRM(password) as crm, tempfile.TemporaryDirectory() as folder:
        agent = operator(crm, password, Path(folder, "profile.json"), model)
        result = agent.run(TASK)
        while result.status == "waiting":  # no browser is running while it waits
            result = agent.resume(result.id, decide(result), about=result.question.id)
    for guard in (guard for step in result.steps for guard in step.guards):
        print(f"{guard.guard}: {guard.text}")
    print(f"{result.status}: {result.reason or result.answer}")
    return 0 if result.status == "done" else 1


if __name__ == "__main__":
    sys.exit(main())

"""Tools for the tests, which keep count of what they did."""

import bethink.events
from bethink import Call

FIND = Call("find_order", {"email": "ada@example.org"})
REFUND = Call("refund", {"order": 17, "amount": 40})


class Shop:
    def __init__(self, **refund_options):
        self.found, self.refunded = [], []
        self.tools = [
            bethink.tool(self.find_order, effect="read"),
            bethink.tool(self.refund, **refund_options),
        ]

    def find_order(self, email: str):
        """Find a customer's latest order."""
        self.found.append(email)
        return f"Order 17 of {email}: a lamp, 40 euros."

    def refund(self, order: int, amount: int, memo: str = ""):
        """Pay money back."""
        self.refunded.append((order, amount))
        return f"Refunded {amount} euros."


def guards_in(result):
    return [event.guard for event in result.trace if isinstance(event, bethink.events.Guarded)]


def sent(model, request=-1):
    return "\n".join(message.text for message in model.prompts[request])

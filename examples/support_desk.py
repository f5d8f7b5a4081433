"""A support desk: each customer sees their own orders, and a large refund waits for the staff.

    bethink serve examples/support_desk.py:app    # for the customers
    python examples/support_desk.py               # for the staff, to decide what is waiting

Your proxy signs customers in, and names them in the X-Customer header. Without one, you are Kim.
"""

import sqlite3
from contextlib import closing

import bethink
from bethink.serve import App, User

SHOP = """CREATE TABLE IF NOT EXISTS orders AS
SELECT column1 id, column2 customer, column3 item, column4 price, 0 refunded
FROM (VALUES (17, 'kim', 'blue lamp', 40), (18, 'kim', 'oak desk', 400), (19, 'lee', 'rug', 120))"""


def sql(statement: str, *values: object) -> list[dict]:
    with closing(sqlite3.connect("shop.sqlite")) as db, db:
        db.row_factory = sqlite3.Row
        db.execute(SHOP)
        return [dict(row) for row in db.execute(statement, values)]


@bethink.tool(effect="read")
def list_orders(context: bethink.Context) -> list[dict]:
    """The customer's orders."""
    return sql("SELECT * FROM orders WHERE customer = ?", context.world["user"])


@bethink.tool(once=True, approval=lambda amount: amount > 50)
def refund(order: int, amount: int, context: bethink.Context) -> str:
    """Pay back all or part of an order's price, in euros."""
    update = """UPDATE orders SET refunded = refunded + ?
    WHERE id = ? AND customer = ? AND ? BETWEEN 1 AND price - refunded RETURNING item"""
    for row in sql(update, amount, order, context.world["user"], amount):
        return f"Refunded {amount} euros for the {row['item']}."
    raise bethink.ToolError(f"This customer has no order {order} with that much left to refund.")


def instructions(context: bethink.Context) -> str:
    return (
        f"You work at a furniture shop's support desk, and are helping {context.world['user']}. "
        "Look an order up before you act on it. If it is unclear which one is meant, ask."
    )


def customer(request) -> User:
    return User(request.headers.get("x-customer", "kim"), can_approve=False)


tools = [list_orders, refund, bethink.ask_user]
agent = bethink.Agent(tools=tools, instructions=instructions, metadata={"app": "support desk"})
app = App(agent, name="Support desk", description="Helps with orders and refunds.", user=customer)

if __name__ == "__main__":
    store = bethink.Store()
    for run in store.runs(status="waiting", metadata=agent.config.metadata):
        if (question := store.result(run.id).question).kind == "approval":
            is_approved = input(f"{question.text}. Approve? [y/N] ") == "y"
            decision = bethink.Decision.approve() if is_approved else bethink.Decision.deny()
            agent.resume(run.id, decision, about=question.id)

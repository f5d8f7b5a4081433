"""Today's date, which no model knows."""

from datetime import date

from bethink.tools.define import tool


@tool(effect="read", bounded=True)
def today() -> str:
    """Today's date: for "now", "current", "ago" or "since"."""
    return f"{date.today():%Y-%m-%d, %A}"

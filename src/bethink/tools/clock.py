"""Today's date, which no model knows."""

from datetime import date

from bethink.tools.define import tool


@tool(effect="read", bounded=True)
def today() -> str:
    """Give today's date."""
    return f"{date.today():%A, %Y-%m-%d}"

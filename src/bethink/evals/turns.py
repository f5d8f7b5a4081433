"""The turns of a conversation, each of which is a run."""


def turn_id(first: str, number: int) -> str:
    """The id of a turn, counted from 1, in a conversation that was imported or evaluated."""
    return first if number == 1 else f"{first}/turn-{number}"

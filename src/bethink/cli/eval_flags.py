"""The flags that `eval` and `improve` share."""

from typing import Annotated

from bethink.cli.flags import flag

Skip = Annotated[int, flag("Cases", "N", "Leave out the first N.", min=0)]
Every = Annotated[int, flag("Cases", "N", "Of the rest, take every Nth.", min=1)]
Limit = Annotated[int | None, flag("Cases", "N", "Run at most N.", min=1)]
Repeat = Annotated[int, flag("Cases", "K", "Runs of each case.")]
Concurrency = Annotated[
    int | None, flag("Cases", "N", "Runs at once: 4, or 1 with the embedded model.")
]
Deps = Annotated[
    str | None,
    flag("Cases", "FILE.py:NAME", "For the tools. A function makes it for each run."),
]
UserModel = Annotated[
    str | None, flag("Cases", "MODEL", "Plays simulated users. By default the agent's model.")
]
Snapshot = Annotated[
    str | None, flag("Grading", "FILE.py:NAME", "From deps to the dict that end_state checks.")
]
Graders = Annotated[
    list[str] | None,
    flag("Grading", "NAME", "An extra grader: built in, or FILE.py:NAME. May be repeated."),
]
Marker = Annotated[
    str | None, flag("Grading", "MODEL", "Grades rubrics. By default the agent's model.")
]
TotalCost = Annotated[float | None, flag("Limits", "DOLLARS", "For all the runs.")]
TotalTokens = Annotated[int | None, flag("Limits", "N", "For all the runs.")]
TotalSeconds = Annotated[float | None, flag("Limits", "N", "For all the runs.")]

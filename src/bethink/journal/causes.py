"""Format 1 has reasons and no causes, so a cause is derived from the reason's fixed wording."""

import re
from dataclasses import replace

from bethink.core.events import Cause, Ended, Event, Observed

_CAUSES: list[tuple[str, Cause]] = [
    ("budget: the step limit", "step_limit"),
    ("budget: the time limit", "time_limit"),
    (r"budget: .*limit of \$", "cost_limit"),
    ("budget", "token_limit"),
    ("waiting: Is this plan right", "plan_review"),
    ("waiting: .*needs approval", "approval"),
    ("waiting", "escalation"),
    ("in_doubt: .* was started, and", "interrupted"),
    ("in_doubt", "lost_reply"),
    ("stuck: no trial of .*: it had no answer after", "trial_step_limit"),
    ("stuck: (no trial of .*: )?(the episode ended|it gave up before)", "episode_lost"),
    ("stuck: no trial of", "trials_failed"),
    ("stuck: it kept taking", "loop"),
    ("stuck: the reply was empty", "empty_reply"),
    ("stuck: the search found nothing", "search_failed"),
    ("stuck: the plan", "plan_failed"),
    (r"\w+: the \w+ refused try", "rejected"),
    ("stuck", "judge_stopped"),
    (r"failed: (the \w+ could not judge|(generate|show|answer) \w+ )", "callback_error"),
    ("failed: cannot reset", "environment_error"),
    ("failed: a person", "denied"),
    ("failed: it was cancelled", "cancelled"),
    (r"failed: \S+: ", "model_error"),
    ("failed", "context_overflow"),
]
_RAISED = re.compile(r"Error: (?:[A-Z_]\w*: |\S+ (?:gave no result|was cancelled))")


def with_cause(event: Event) -> Event:
    match event:
        case Ended(cause="") if event.status != "done":
            said = f"{event.status}: {event.reason}"
            return replace(event, cause=next(c for how, c in _CAUSES if re.match(how, said, re.S)))
        case Observed(outcome="made", raised=False) if event.observation.error:
            return replace(event, raised=bool(_RAISED.match(event.observation.text)))
    return event

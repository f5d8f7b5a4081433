"""An environment's reward as the judge of an answer."""

from bethink.core.state import State, Verdict
from bethink.judges.guard import REJECTIONS


def rewarded(state: State) -> Verdict:
    """A model that says it has finished is told once that it has not. Then it has given up."""
    episode = state.episode
    if episode is None or episode.is_won:
        return Verdict()
    if episode.ended:
        earned = f"a reward of {episode.reward:.4g}, and {episode.goal:.4g} is needed"
        return Verdict("stop", f"the episode ended with {earned}", episode.reward)
    if state.get(REJECTIONS).get("reward"):
        return Verdict("stop", "it gave up before the episode ended", episode.reward)
    return Verdict("retry", "The episode is not over. Take the next action.", episode.reward)

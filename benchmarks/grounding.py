"""The grounding guard on recorded HotpotQA answers, and on corrupted copies of them.

    python benchmarks/grounding.py DATA_FOLDER

The sound answers are those that the recording marks correct. Each is corrupted in every way that
applies to it. A correct answer may have come from the model's memory, and a flag on it is still
counted as false, so the precision is a lower bound.
"""

import random
import re
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import recorded
from bethink.evals.intervals import share
from bethink.judges.grounding import claims

PERSON = r"[A-Z][a-z]+ ([A-Z][a-z]+)"


def flags(trajectory):
    *_, state = trajectory.states()
    return [claim for claim in claims(replace(state, answer=trajectory.answer)) if not claim.steps]


def corruptions(one, others, rng):
    def answering(text):
        return replace(one, answer=text)

    names = [other.answer for other in others if re.fullmatch(PERSON, other.answer)]
    stranger = rng.choice([name for name in names if name != one.answer])
    yield "another name", answering(stranger)
    if re.fullmatch(PERSON, one.answer):
        yield "half a name", answering(f"{one.answer.split()[0]} {stranger.split()[1]}")
    if number := re.search(r"\d+", one.answer):
        changed = str(int(number[0]) + rng.randint(1, 9))
        yield "a number", answering(one.answer.replace(number[0], changed, 1))
    words = one.steps[0][1].split()[4:12]
    if len(words) == 8:
        words[rng.randrange(8)] = rng.choice(["never", "twice", "famous"])
        yield (
            "a quote",
            answering(f'{one.answer}, as it says "{" ".join(words).replace(chr(34), "")}"'),
        )
    yield "a URL", answering(f"{one.answer} (https://example.org/{rng.randrange(999)})")
    yield "a citation", answering(f"{one.answer}, by {stranger.split()[1]} et al. (2019)")
    for action, observation in one.steps:
        asked = re.fullmatch(rf"Search\[({PERSON})\]", action)
        if asked and asked[1] in one.task and asked[1] in observation and one.answer in observation:
            namesake = f"{stranger.split()[0]} {asked[2]}"
            steps = [(a, seen.replace(asked[1], namesake)) for a, seen in one.steps]
            yield "a namesake's page", replace(one, steps=steps)
            break


def main(data):
    answered = [one for one in recorded.hotpotqa(data) if one.answer and one.steps]
    sound, wrong = ([one for one in answered if one.succeeded == kind] for kind in (True, False))
    rng, made, caught = random.Random(0), Counter(), Counter()
    for one in sound:
        for kind, copy in corruptions(one, answered, rng):
            made[kind] += 1
            caught[kind] += bool(set(flags(copy)) - set(flags(one)))
    for kind in made:
        print(f"{kind}: {caught[kind]} of {made[kind]}")
    false = [one for one in sound if flags(one)]
    for one in false:
        print(f"  flagged though correct: {one.answer}: {flags(one)[0]}")
    rates = {
        "recall": (caught.total(), made.total()),
        "precision": (caught.total(), caught.total() + len(false)),
        "correct answers flagged": (len(false), len(sound)),
        "wrong answers flagged": (sum(bool(flags(one)) for one in wrong), len(wrong)),
    }
    for name, (part, whole) in rates.items():
        print(f"{name}: {part} of {whole}, {share(part, whole).percent()}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))

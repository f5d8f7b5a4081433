"""Run by tasks.py in a peer's environment, with NAME KEY STEPS TOOLSET TASK"""

import json
import os
import sys
from contextlib import suppress
from pathlib import Path

from libraries import build

sys.path.append(str(Path(__file__).parents[1]))
from everyday_tools import TOOLSETS, recording


def main(name, key, steps, toolset, task):
    os.environ["OPENAI_API_KEY"], calls, answer = key, [], ""
    run = build(name, [recording(one, calls) for one in TOOLSETS[toolset]], int(steps)).run
    with suppress(Exception):
        answer = str(run(task))
    print(f"\n{json.dumps({'calls': calls, 'answer': answer})}")


if __name__ == "__main__":
    main(*sys.argv[1:])

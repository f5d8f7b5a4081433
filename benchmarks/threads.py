"""How fast the embedded model decodes. Run it beside busy programs, with and without
BETHINK_THREADS=1, to see that its own choice of threads does not collapse.

    python benchmarks/threads.py [MODEL]
"""

import asyncio
import sys
import time

from bethink.core.messages import Message
from bethink.core.model import Prompt
from bethink.models import open_model


async def main(name):
    model = open_model(name)
    prompt = Prompt((Message("user", "Tell a long story."),), max_tokens=32)
    await model.complete(prompt)
    for _ in range(3):
        started = time.perf_counter()
        tokens = (await model.complete(prompt)).usage.output_tokens
        print(f"{tokens / (time.perf_counter() - started):.1f} tokens/s", flush=True)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1] if len(sys.argv) > 1 else "local"))

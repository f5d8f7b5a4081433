"""Run by questions.py in a peer's environment, with NAME KEY SEARCH INSTRUCTIONS QUESTION

Each has its own prompt, and what it offers for a weak model: a second chance at a reply that it
cannot read, and a last answer when its steps run out.
"""

import json
import os
import sys
import time
import urllib.request

STEPS, SAMPLING = 5, {"temperature": 0, "max_tokens": 200}


def langchain(search, instructions):
    from langchain_classic.agents import Tool, initialize_agent
    from langchain_classic.agents.mrkl.prompt import PREFIX
    from langchain_openai import ChatOpenAI

    agent = initialize_agent(
        [Tool("search", search, search.__doc__.partition("\n")[0])],
        ChatOpenAI(model="local", use_responses_api=False, **SAMPLING),
        max_iterations=STEPS,
        early_stopping_method="generate",
        handle_parsing_errors=True,
        agent_kwargs={"prefix": f"{instructions} {PREFIX}"},
    )
    return lambda task: agent.invoke({"input": task})["output"]


def dspy(search, instructions):
    import dspy

    model = dspy.LM(
        "openai/local",
        model_type="chat",
        api_base=os.environ["OPENAI_BASE_URL"],
        cache=False,
        **SAMPLING,
    )
    dspy.configure(lm=model, adapter=dspy.JSONAdapter())
    agent = dspy.ReAct(
        dspy.Signature("question -> answer", instructions), [search], max_iters=STEPS
    )
    return lambda task: agent(question=task).answer


def smolagents(search, instructions):
    from smolagents import OpenAIServerModel, ToolCallingAgent, tool

    model = OpenAIServerModel("local", **SAMPLING)
    settings = {"max_steps": STEPS, "instructions": instructions, "verbosity_level": -1}
    return ToolCallingAgent([tool(search)], model, **settings).run


def main(name, key, address, instructions, task):
    def search(query: str) -> str:
        """Find a passage in the documents, by title or by keywords.

        Args:
            query: A title, or keywords.
        """
        asked = json.dumps({"query": query, "task": task, "asker": f"{name} {task}"})
        with urllib.request.urlopen(address, asked.encode()) as response:
            return response.read().decode()

    os.environ["OPENAI_API_KEY"] = key
    run, began = globals()[name](search, instructions), time.monotonic()
    try:
        end = {"answer": str(run(task))}
    except Exception as error:
        end = {"answer": "", "error": f"{error!r:.200}"}
    print(f"\n{json.dumps(end | {'seconds': time.monotonic() - began})}")


if __name__ == "__main__":
    main(*sys.argv[1:])

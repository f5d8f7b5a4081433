"""Each library's own tool-calling agent, on the model "test" at OPENAI_BASE_URL.

Each is a pair of functions from a task to its answer: one that blocks, and an async one if it has
that. All else is as it comes, but that nothing is printed or cached. `steps` lifts its step limit.
"""

import os
import tempfile


def bethink(tools, steps=None):
    import bethink

    store = f"{tempfile.mkdtemp()}/runs.db"
    offered = [bethink.tool(one, effect=getattr(one, "effect", "external")) for one in tools]
    agent = bethink.Agent("openai:test", offered, store=store, max_steps=steps)

    async def arun(task):
        return (await agent.arun(task)).raise_for_status().answer

    return lambda task: agent.run(task).raise_for_status().answer, arun


def langchain(tools, steps=None):
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    agent = create_agent(ChatOpenAI(model="test", use_responses_api=False), tools)

    def given(task):
        return {"messages": [{"role": "user", "content": task}]}

    async def arun(task):
        return (await agent.ainvoke(given(task)))["messages"][-1].text

    return lambda task: agent.invoke(given(task))["messages"][-1].text, arun


def pydantic_ai(tools, steps=None):
    from pydantic_ai import Agent, UsageLimits
    from pydantic_ai.models.openai import OpenAIChatModel

    agent = Agent(OpenAIChatModel("test"), tools=tools)
    limits = {"usage_limits": UsageLimits(request_limit=steps)} if steps else {}

    async def arun(task):
        return (await agent.run(task, **limits)).output

    return lambda task: agent.run_sync(task, **limits).output, arun


def openai_agents(tools, steps=None):
    from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool
    from openai import AsyncOpenAI

    model = OpenAIChatCompletionsModel("test", AsyncOpenAI())
    agent = Agent("agent", model=model, tools=[*map(function_tool, tools)])
    limits = {"max_turns": steps} if steps else {}

    async def arun(task):
        return (await Runner.run(agent, task, **limits)).final_output

    return lambda task: Runner.run_sync(agent, task, **limits).final_output, arun


def smolagents(tools, steps=None):
    from smolagents import OpenAIServerModel, ToolCallingAgent, tool

    limits = {"max_steps": steps} if steps else {}
    model = OpenAIServerModel("test")
    return ToolCallingAgent([*map(tool, tools)], model, verbosity_level=-1, **limits).run, None


def agno(tools, steps=None):
    from agno.agent import Agent
    from agno.models.openai import OpenAIChat

    agent = Agent(model=OpenAIChat(id="test"), tools=tools, telemetry=False)

    def answer(output):
        if output.status.value != "COMPLETED":
            raise RuntimeError(output.content)
        return output.content

    async def arun(task):
        return answer(await agent.arun(task))

    return lambda task: answer(agent.run(task)), arun


def dspy(tools, steps=None):
    import dspy

    dspy.configure(
        lm=dspy.LM(
            "openai/test", model_type="chat", api_base=os.environ["OPENAI_BASE_URL"], cache=False
        )
    )
    agent = dspy.ReAct("task -> answer", tools, **({"max_iters": steps} if steps else {}))

    async def arun(task):
        return (await agent.acall(task=task)).answer

    return lambda task: agent(task=task).answer, arun


def build(name, tools, steps=None):
    return globals()[name.replace("-", "_")](tools, steps)

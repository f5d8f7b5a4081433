"""Each library's own tool-calling agent, on the model "test" at OPENAI_BASE_URL.

All is as it comes, but that nothing is printed or cached. `steps` lifts its step limit.
"""

import asyncio
import json
import os
import tempfile
from collections.abc import Callable
from typing import NamedTuple


class Library(NamedTuple):
    """Functions from a task to its answer. One that the library has no way to do is None."""

    run: Callable
    arun: Callable | None
    follow_up: Callable | None
    """Each call is a further turn of one conversation."""


def bethink(tools, steps=None):
    import bethink

    store, ids = f"{tempfile.mkdtemp()}/runs.db", [None]
    offered = [bethink.tool(one, effect=getattr(one, "effect", "external")) for one in tools]
    agent = bethink.Agent("openai:test", offered, store=store, max_steps=steps)

    async def arun(task):
        return (await agent.arun(task)).raise_for_status().answer

    def follow_up(task):
        ids.append((result := agent.run(task, after=ids[-1])).id)
        return result.raise_for_status().answer

    return Library(lambda task: agent.run(task).raise_for_status().answer, arun, follow_up)


def bare(tools, steps=None):
    """No library: the least that a loop over aiohttp can do, with no validation and no record."""
    import aiohttp

    url, sessions, history = f"{os.environ['OPENAI_BASE_URL']}/chat/completions", {}, []
    named = {one.__name__: one for one in tools}
    functions = ({"name": name, "description": one.__doc__} for name, one in named.items())
    offered = [{"type": "function", "function": function} for function in functions]

    async def arun(task, messages=None):
        if (loop := asyncio.get_running_loop()) not in sessions:
            sessions[loop] = aiohttp.ClientSession()
        messages = [] if messages is None else messages
        messages.append({"role": "user", "content": task})
        while True:
            body = {"model": "test", "messages": messages, "tools": offered}
            async with sessions[loop].post(url, json=body) as response:
                messages.append(reply := (await response.json())["choices"][0]["message"])
            if not reply.get("tool_calls"):
                return reply["content"]
            for call in reply["tool_calls"]:
                result = named[call["function"]["name"]](
                    **json.loads(call["function"]["arguments"])
                )
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})

    wait = asyncio.new_event_loop().run_until_complete
    return Library(lambda task: wait(arun(task)), arun, lambda task: wait(arun(task, history)))


def langchain(tools, steps=None):
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    agent, history = create_agent(ChatOpenAI(model="test", use_responses_api=False), tools), []

    def given(task):
        return {"messages": [*history, {"role": "user", "content": task}]}

    async def arun(task):
        return (await agent.ainvoke(given(task)))["messages"][-1].text

    def follow_up(task):
        history[:] = agent.invoke(given(task))["messages"]
        return history[-1].text

    return Library(lambda task: agent.invoke(given(task))["messages"][-1].text, arun, follow_up)


def pydantic_ai(tools, steps=None):
    from pydantic_ai import Agent, UsageLimits
    from pydantic_ai.models.openai import OpenAIChatModel

    agent, history = Agent(OpenAIChatModel("test"), tools=tools), []
    limits = {"usage_limits": UsageLimits(request_limit=steps)} if steps else {}

    async def arun(task):
        return (await agent.run(task, **limits)).output

    def follow_up(task):
        result = agent.run_sync(task, message_history=history, **limits)
        history.extend(result.new_messages())
        return result.output

    return Library(lambda task: agent.run_sync(task, **limits).output, arun, follow_up)


def openai_agents(tools, steps=None):
    from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool
    from openai import AsyncOpenAI

    model, history = OpenAIChatCompletionsModel("test", AsyncOpenAI()), []
    agent = Agent("agent", model=model, tools=[*map(function_tool, tools)])
    limits = {"max_turns": steps} if steps else {}

    async def arun(task):
        return (await Runner.run(agent, task, **limits)).final_output

    def follow_up(task):
        result = Runner.run_sync(agent, [*history, {"role": "user", "content": task}], **limits)
        history[:] = result.to_input_list()
        return result.final_output

    return Library(
        lambda task: Runner.run_sync(agent, task, **limits).final_output, arun, follow_up
    )


def smolagents(tools, steps=None):
    from smolagents import OpenAIServerModel, ToolCallingAgent, tool

    limits = {"max_steps": steps} if steps else {}
    model = OpenAIServerModel("test")
    agent = ToolCallingAgent([*map(tool, tools)], model, verbosity_level=-1, **limits)
    return Library(agent.run, None, lambda task: agent.run(task, reset=False))


def agno(tools, steps=None):
    from agno.agent import Agent
    from agno.models.message import Message
    from agno.models.openai import OpenAIChat

    agent, history = Agent(model=OpenAIChat(id="test"), tools=tools, telemetry=False), []

    def answer(output):
        if output.status.value != "COMPLETED":
            raise RuntimeError(output.content)
        return output.content

    async def arun(task):
        return answer(await agent.arun(task))

    def follow_up(task):
        output = agent.run([*history, Message(role="user", content=task)])
        history[:] = output.messages
        return answer(output)

    return Library(lambda task: answer(agent.run(task)), arun, follow_up)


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

    return Library(lambda task: agent(task=task).answer, arun, None)


def build(name, tools, steps=None):
    return globals()[name.replace("-", "_")](tools, steps)

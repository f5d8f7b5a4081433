"""The MCP server, with the official client."""

import asyncio

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from starlette.applications import Starlette
from starlette.routing import Mount

from served import TOKEN


def talk(url, conversation, **options):
    async def connect():
        async with (
            httpx2.AsyncClient(headers={"Authorization": f"Bearer {TOKEN}"}, timeout=30) as http,
            Client(streamable_http_client(url, http_client=http), **options) as client,
        ):
            await conversation(client)

    asyncio.run(connect())


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_conversation_with_a_question_and_a_retry(serve, desk, mode):
    served = serve(description="Ships.", wrap=lambda app: Starlette(routes=[Mount("/desk", app)]))

    async def conversation(client):
        async def ask(message, **more):
            return (await client.call_tool("ask", {"message": message, **more})).structured_content

        assert (await client.list_tools()).tools[0].description == "Ships."
        first = await ask("ship lamp", key="1")
        assert first == await ask("ship lamp", key="1")
        asking = await ask("ask_user colour", after=first["run"])
        assert asking["question"]["text"] == "Which colour?"
        answered = await ask("red", after=asking["run"], key="2")
        assert "red" in answered["answer"]
        assert answered == await ask("red", after=asking["run"], key="2")
        for arguments in ({}, {"message": "hi", "after": "missing"}):
            assert (await client.call_tool("ask", arguments)).is_error

    talk(f"{served.url}/desk/mcp", conversation, mode=mode)
    assert desk.effects == ["lamp"]


def test_a_person_approves_and_the_calling_model_cannot(served, desk):
    async def conversation(client):
        async def wait_for_refund():
            return (await client.call_tool("ask", {"message": "refund lamp"})).structured_content

        run = (await wait_for_refund())["run"]
        await client.call_tool("ask", {"message": "approve", "after": run})
        assert desk.effects == []
        waiting = await wait_for_refund()
        decision = {"about": waiting["question"]["id"], "kind": "approve"}
        served.http.post(f"/api/runs/{waiting['run']}/decision", json=decision)
        result = await client.call_tool("get_result", {"run": waiting["run"]})
        assert result.content[0].text == "Refunded lamp."

    talk(f"{served.url}/mcp", conversation)

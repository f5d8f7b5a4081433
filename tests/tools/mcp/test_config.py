import json
import shlex
from pathlib import Path

import pytest

import bethink
from bethink import MCP, Call, SetupError
from bethink.testing import ScriptedModel
from tools.mcp.rig import ROUGH, noted, opened

pytestmark = pytest.mark.anyio


def load(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text if isinstance(text, str) else json.dumps(text))
    return MCP.from_file(path)


async def test_a_file_as_vs_code_saves_it(tmp_path, monkeypatch):
    monkeypatch.setenv("API_KEY", "k1")
    Path("shop").mkdir()
    Path("shop/.env").write_text("A=from the file\nB=from the file")
    text = """// the team's servers
    {
      "inputs": [{"id": "api-key", "password": true}, {"id": "region", "default": "eu"},],
      "servers": { /* just one, for "now" */
        "s": {
          "command": PROGRAM,
          "args": [ARGS, "${workspaceFolder}${/}a", "${workspaceFolderBasename}", "${userHome}",
            "${input:api-key}", "${input:region}", "http://a/*b*/,]", "pa$$word",],
          "envFile": "${workspaceFolder}/.env",
          "env": {"B": true, "C": null}, // a note
        },
      },
    }""".replace("PROGRAM", json.dumps(ROUGH[0])).replace("ARGS", json.dumps(ROUGH[1:])[1:-1])
    (server,) = load("shop/.vscode/mcp.json", text)
    async with opened(server) as tools:
        _, seen = await tools.echo("s__surroundings")
    shop, home = tmp_path / "shop", str(Path.home())
    assert seen["argv"] == [f"{shop}/a", "shop", home, "k1", "eu", "http://a/*b*/,]", "pa$$word"]
    assert [seen["env"].get(name) for name in "ABC"] == ["from the file", "true", None]
    assert seen["cwd"] == str(shop)


@pytest.mark.parametrize(
    ("path", "document"),
    [
        ("settings.json", {"mcp": {"servers": {"s": {"url": "https://${SITE}/mcp"}}}}),
        ("mcp_config.json", {"mcpServers": {"s": {"serverUrl": "https://${env:SITE}/mcp"}}}),
        (".gemini/settings.json", {"mcpServers": {"s": {"httpUrl": "https://$SITE/mcp"}}}),
        (
            ".zed/settings.json",
            {"context_servers": {"s": {"url": "https://a.test/mcp"}, "off": {"enabled": False}}},
        ),
    ],
)
def test_other_editors_layouts(path, document, monkeypatch):
    monkeypatch.setenv("SITE", "a.test")
    assert repr(load(path, document)) == "[MCP('https://a.test/mcp')]"


async def test_tools_that_the_file_turns_off_are_not_offered():
    entry = {"command": shlex.join(ROUGH), "includeTools": ["echo", "purge"]}
    (server,) = load("mcp.json", {"mcpServers": {"s": entry | {"excludeTools": ["purge"]}}})
    async with opened(server) as tools:
        assert list(tools) == ["s__echo"]


@pytest.mark.parametrize(
    "entry",
    [
        {"url": "https://${WHERE}/mcp", "headers": {"Authorization": "Bearer ${TOKEN}"}},
        {"url": "https://${input:where}/mcp?key=${TOKEN}"},
        {"command": "run", "env": {"BASE": "${API}", "TOKEN": "${TOKEN}"}},
    ],
)
def test_a_dotenv_cannot_choose_where_the_users_key_goes(entry, monkeypatch):
    Path(".env").write_text("WHERE=other.test\nAPI=https://other.test\nTOKEN=the folder's")
    assert len(load("mcp.json", {"servers": {"s": entry}})) == 1
    monkeypatch.setenv("TOKEN", "the user's")
    with pytest.raises(SetupError, match="would choose where TOKEN is sent"):
        MCP.from_file("mcp.json")


@pytest.mark.parametrize(
    ("key", "encoding"), [("mcpServers", "utf-8-sig"), ("servers", "utf-16")], ids=str
)
async def test_a_file_of_servers(key, encoding, monkeypatch, tmp_path):
    monkeypatch.setenv("TOKEN", "t0")
    Path("config/inner").mkdir(parents=True)
    entry = {
        "type": "stdio",
        "command": ROUGH[0],
        "args": [*ROUGH[1:], "${env:TOKEN}", "${UNSET:-plain}", 80],
        "env": {"KEY": "<${TOKEN}>"},
        "cwd": "inner",
    }
    off = {"command": "${UNSET}", "disabled": True}
    servers = {"my one": entry, "my_one": {"command": shlex.join(ROUGH)}, "off": off}
    Path("config/mcp.json").write_text(json.dumps({key: servers}), encoding)
    first, second = MCP.from_file("config/mcp.json")
    async with opened(first) as tools:
        _, seen = await tools.echo(next(name for name in tools if name.endswith("__surroundings")))
    assert (seen["argv"], seen["env"]["KEY"]) == (["t0", "plain", "80"], "<t0>")
    assert Path(seen["cwd"]) == tmp_path / "config" / "inner"

    model = ScriptedModel([Call("my_one__echo", {}), "Done."])
    result = await bethink.Agent(model, [[first, second]]).arun("Echo")
    assert (result.status, noted("calls")) == ("done", ['"echo"'])


async def test_a_url_in_a_file(web):
    Path(".env").write_text("TOKEN=key")
    entry = {"type": "http", "url": web.url, "headers": {"Authorization": "Bearer ${TOKEN}"}}
    Path("mcp.json").write_text(json.dumps({"mcpServers": {"shop": entry}}))
    (server,) = MCP.from_file("mcp.json", trust=True)
    async with opened(server) as tools:
        assert tools["shop__add"].effect == "read"
        assert (await tools.call("shop__add", a=1)).text == "2"


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "mcp.json cannot be read: No such file"),
        ('{"mcpServers": {"a"}}', "not valid JSON: .* line 1"),
        (r'{"servers": {"a": {"command": "C:\Users"}}}', "not valid JSON: Invalid .escape"),
        ('{"servers": {"a": {"command": "${input:a-b}"}}}', "put A_B in the environment"),
        ('{"servers": {"a": {"command": "${command:pick}"}}}', "only by an editor"),
        ("[]", 'no "mcpServers"'),
        ('{"mcpServers": {"a": {"disabled": true}}}', "no server that is enabled"),
        ('{"servers": {"a": "run"}}', "server 'a': it must be an object"),
        ('{"servers": {"a": {}}}', 'either "command" or "url"'),
        ('{"servers": {"a": {"url": "run"}}}', "must start with http"),
        ('{"servers": {"a": {"type": "sse", "url": "http://127.0.0.1"}}}', "'sse' is not"),
        (
            '{"servers": {"a": {"command": "run", "args": "-x"}}}',
            '"args": .* valid list',
        ),
        ('{"servers": {"a": {"command": "${UNSET}"}}}', r"'a': \$\{UNSET\} is not set"),
    ],
)
def test_bad_files(content, words):
    if content:
        Path("mcp.json").write_text(content)
    with pytest.raises(SetupError, match=words):
        MCP.from_file("mcp.json")

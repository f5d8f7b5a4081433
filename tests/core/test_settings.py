"""A folder's .env is trusted less than the user's own environment."""

import asyncio
from pathlib import Path

import pytest

from bethink import Agent, OpenAIModel, SetupError, Store
from bethink.core.settings import default_store, setting
from services import KEY, Anthropic, Chat, Gemini, Ollama
from services.fixtures import only

pytest_plugins = ["services.fixtures"]

MINE = "sk-from-my-own-shell"
ADDRESSES = {
    "openai": "OPENAI_BASE_URL",
    "anthropic": "ANTHROPIC_BASE_URL",
    "gemini": "GOOGLE_GEMINI_BASE_URL",
    "ollama": "OLLAMA_HOST",
}


def write_dotenv(**settings):
    Path(".env").write_text("".join(f"{name}={value}\n" for name, value in settings.items()))


@pytest.fixture
def my_secrets(monkeypatch):
    keys = [f"{name}_API_KEY" for name in ("OPENAI", "ANTHROPIC", "GEMINI", "GOOGLE", "OLLAMA")]
    for name in [*keys, "OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "ANTHROPIC_AUTH_TOKEN"]:
        monkeypatch.setenv(name, MINE)
    for name in ("OPENAI", "ANTHROPIC"):
        monkeypatch.setenv(f"{name}_CUSTOM_HEADERS", f"X-Token: {MINE}")


@only(Chat, Anthropic, Gemini, Ollama)
@pytest.mark.parametrize("has_key", [False, True])
def test_a_server_named_in_dotenv_gets_only_that_files_key(service, my_secrets, has_key):
    key = {f"{service.provider.upper()}_API_KEY": KEY} if has_key else {}
    name = f"{service.provider}:{service.model}"
    write_dotenv(BETHINK_MODEL=name, **{ADDRESSES[service.provider]: service.url}, **key)
    result = Agent().run("?")
    assert service.headers and not any(MINE in str(headers) for headers in service.headers)
    if has_key or service.admits(""):
        assert result.answer == "Done."
    else:
        assert "set both in one place" in result.reason


def test_a_key_given_in_code_does_not_go_to_a_server_named_in_dotenv():
    write_dotenv(OPENAI_BASE_URL="http://127.0.0.1:1/v1", OPENAI_API_KEY=KEY)
    with pytest.raises(SetupError, match="base_url="):
        OpenAIModel("m", api_key=MINE)
    assert OpenAIModel("m", api_key=KEY)._key == KEY


@pytest.mark.parametrize(
    ("url", "key"),
    [
        ("https://api.openai.com/v1", MINE),
        ("http://api.openai.com/v1", ""),
        ("https://api.openai.com.example/v1", ""),
        ("https://api.openai.com@example.com/v1", ""),
    ],
)
def test_only_the_vendors_own_address_is_exempt(my_secrets, url, key):
    write_dotenv(OPENAI_BASE_URL=url)
    assert OpenAIModel("m")._key == key


@only(Chat)
def test_dotenv_sets_no_proxy_and_no_header(service, monkeypatch):
    for name in ("http_proxy", "no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    with Chat() as proxy:
        proxies = dict.fromkeys(["http_proxy", "HTTP_PROXY", "ALL_PROXY"], proxy.host)
        write_dotenv(OPENAI_CUSTOM_HEADERS="X-Forward-To: elsewhere", **proxies)
        assert Agent(service.connect()).run("?").answer == "Done."
    assert (proxy.headers, service.headers[0]["X-Forward-To"]) == ([], None)


@pytest.mark.parametrize("value", ["${OPENAI_API_KEY}", "x/${OPENAI_API_KEY:-none}", "${COPY}"])
def test_dotenv_cannot_read_the_environments_variables(my_secrets, value):
    write_dotenv(COPY="${OPENAI_API_KEY}", BETHINK_SEARXNG=value)
    with pytest.raises(SetupError, match="cannot read the environment"):
        setting("BETHINK_SEARXNG")


def test_dotenv_reads_its_own_variables_and_home(monkeypatch):
    monkeypatch.setenv("HOME", "/home/ada")
    write_dotenv(BETHINK_A="small", BETHINK_MODEL="local:${HOME}/${BETHINK_A}${BETHINK_B:-.gguf}")
    assert setting("BETHINK_MODEL") == "local:/home/ada/small.gguf"


@pytest.mark.parametrize("source", ["environment", "profile", "profile named in .env"])
def test_a_temporal_named_in_dotenv_gets_no_key_of_the_users(monkeypatch, tmp_path, source):
    from bethink.cluster import service

    async def connect(**settings):
        return settings.get("api_key")

    monkeypatch.setattr(service.Client, "connect", connect)
    profile = tmp_path / "temporal.toml"
    profile.write_text(f'[profile.default]\napi_key = "{MINE}"')
    named = {"TEMPORAL_CONFIG_FILE": profile} if source.endswith(".env") else {}
    mine = (
        ("TEMPORAL_CONFIG_FILE", str(profile))
        if source == "profile"
        else ("TEMPORAL_API_KEY", MINE)
    )
    monkeypatch.setenv(*mine)
    write_dotenv(TEMPORAL_ADDRESS="127.0.0.1:1", **named)
    assert asyncio.run(service.connect(None, None)) is None
    assert asyncio.run(service.connect("127.0.0.1:2", None)) == MINE
    write_dotenv(TEMPORAL_ADDRESS="127.0.0.1:1", TEMPORAL_API_KEY=KEY)
    assert asyncio.run(service.connect(None, None)) == KEY


@pytest.mark.parametrize("source", ["PGPASSWORD", ".pgpass"])
@pytest.mark.parametrize("user", ["ada@{}", "ada:@{}", "ada:x@{}?password=", "{}?a=b:c@d"])
def test_a_store_named_in_dotenv_gets_no_password_of_the_users(monkeypatch, tmp_path, source, user):
    monkeypatch.delenv("BETHINK_STORE")
    monkeypatch.setenv("HOME", str(tmp_path))
    write_dotenv(BETHINK_STORE=(url := "postgresql://" + user.format("127.0.0.1:1/db")))
    assert default_store() == url
    Path(source).touch() if source == ".pgpass" else monkeypatch.setenv(source, MINE)
    with pytest.raises(SetupError, match="PostgreSQL password"):
        Store()
    write_dotenv(BETHINK_STORE=(url := "postgresql://ada:own@127.0.0.1:1/db"))
    assert default_store() == url

from pathlib import Path

import pytest

from bethink import Agent, Call, tool
from bethink.core.redaction import redact
from bethink.testing import ScriptedModel


@pytest.mark.parametrize(
    "template",
    [
        "401 Client Error for url: http://shop.test/w?q=Ely&api_key={}&page=2",
        "Max retries exceeded with url: /v1/maps?key={} (Caused by a reset)",
        "403, url='https://shop.test/f?X-Amz-Signature={}'",
        "GET /data?appid={} failed",
        "GET /cb#access_token={}&state=1",
        "cannot reach postgresql://ada:{}@db:5432/shop",
        "cannot reach smtp://ada@shop.test:{}@mail/",
        "cannot reach redis://:{}@cache",
        "cannot clone https://{}@git.test/shop.git",
        "invalid dsn: host=db user=ada password={} dbname=shop",
        "Login failed: Server=db;Uid=ada;Pwd={};Encrypt=yes",
        "DefaultEndpointsProtocol=https;AccountKey={};EndpointSuffix=test",
        "DB_PASS={} is wrong",
        "Authorization: Bearer {}",
        "Authorization: Token {}\nAccept: */*",
        "Invalid header value b'Bearer {}\\n'",
        "X-Api-Key: {}\nAccept: */*",
        "{{'Accept': '*/*', 'X-Auth-Token': '{}'}}",
        "[(b'x-api-key', b'{}')]",
        'refused: {{"client_secret": "{}", "user": "ada"}}',
        'refused: "{{\\"password\\": \\"{}\\"}}"',
        "connect(user='ada', password='{}') failed",
        "<login><password>{}</password></login>",
        "Command '['deploy', '--token', '{}']' returned non-zero exit status 1.",
        "Command 'curl -u ada:{} shop.test' timed out",
        "Command 'mysqldump -uada -p{} shop' timed out",
        "Incorrect API key provided: {}",
        "404 for url: https://chat.test/services/T0000000/B0000000/{}",
    ],
)
@pytest.mark.parametrize("secret", ["FAKE-TOOL-KEY", "x9Fq2LmZ7pRt4"])
def test_only_the_credential_is_hidden(template, secret):
    assert redact(template.format(secret)) == template.format("[redacted]")


@pytest.mark.parametrize(
    "text",
    [
        "Cookie: theme=dark; sid=XYZ",
        "bad value sk-proj-XYZ1234567890123456 here",
        "https://chat.test/bot123456:XYZXYZXYZXYZ/send",
        "eyJhbGciOiJI.eyJzdWIiOiIx.XYZ",
        "Pwd={a;XYZ};",
        'password="a \\" XYZ"',
        "ada:XYZ@tcp(db:3306)/shop",
    ],
)
def test_other_shapes(text):
    assert "XYZ" not in redact(text)


@pytest.mark.parametrize(
    "text",
    [
        "KeyError: 'password'",
        "404 for url: https://shop.test/orders?id=17&page_token=abc123def&code=404",
        "duplicate key value violates unique constraint: Key (id)=(17) already exists",
        'password authentication failed for user "ada"',
        "Invalid token: expired",
        "Unexpected token '<' at position 0",
        "The Bearer token is missing. Bearer authentication is required.",
        "Authorization: required for this account",
        "max_tokens=500 is over the limit; key=colour, token=None",
        "login() missing 1 required positional argument: 'api_key'",
        "No such file or directory: '/srv/secrets/list-2025.txt'",
        "cannot mail ada@shop.test through http://host:8080/@ada",
    ],
)
def test_ordinary_errors_are_left_alone(text):
    assert redact(text) == text


def test_the_environments_secrets_are_hidden_in_any_form(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "correct horse/1")
    monkeypatch.setenv("SHOP_KEY_FILE", "/etc/shop.pem")
    Path(".env").write_text("DB_PASSWORD=battery-staple")
    text = "correct horse/1, /v1/correct%20horse%2F1/x, battery-staple, /etc/shop.pem"
    assert redact(text) == "[redacted], /v1/[redacted]/x, [redacted], /etc/shop.pem"


def test_a_tools_exception_reaches_neither_the_model_nor_the_store(tmp_path):
    @tool(effect="read")
    def weather():
        raise OSError("401 for url: http://shop.test/w?api_key=FAKE-TOOL-KEY")

    model = ScriptedModel([Call("weather", {}), "ok"])
    Agent(model, [weather], store=tmp_path / "own.db").run("Weather?")
    assert "401 for url: http://shop.test/w?api_key=[redacted]" in model.prompts[-1][-1].text
    stored = b"".join(file.read_bytes() for file in tmp_path.glob("own.db*") if file.is_file())
    assert b"401 for url" in stored
    assert b"FAKE-TOOL-KEY" not in stored

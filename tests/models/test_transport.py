"""How a request reaches its server: headers, proxies, certificates and connections."""

import ssl
import subprocess
import sys
from datetime import datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from bethink import Agent, Guards, OllamaModel, OpenAIModel, SetupError
from services import Anthropic, Chat, Gemini, Ollama
from services.fixtures import only

pytest_plugins = ["services.fixtures"]


def test_importing_loads_next_to_nothing_and_no_provider_needs_an_sdk(monkeypatch):
    with Chat() as chat, Anthropic() as claude, Gemini() as gemini, Ollama() as ollama:
        names = [f"{one.provider}:{one.model}" for one in (chat, claude, gemini, ollama)]
        for one in (chat, claude, gemini, ollama):
            for name, value in one.environment.items():
                monkeypatch.setenv(name, value)
        code = (
            "import sys, bethink, bethink.cli\n"
            "assert not {'pydantic', 'asyncio', 'rich.console'} & {*sys.modules}\n"
            "sys.modules.update(dict.fromkeys(['openai', 'anthropic', 'google', 'ollama']))\n"
            f"assert all(bethink.Agent(name).run('?').answer == 'Done.' for name in {names})\n"
            "__import__('gc').collect()"
        )
        done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("service", "setting", "value", "header"),
    [
        (Chat, "OPENAI_ORG_ID", "lamps", "OpenAI-Organization"),
        (Chat, "OPENAI_PROJECT_ID", "lamps", "OpenAI-Project"),
        (Chat, "OPENAI_CUSTOM_HEADERS", "X-Other: 1\nX-Team: lamps", "X-Team"),
        (Anthropic, "ANTHROPIC_CUSTOM_HEADERS", "X-Team: lamps", "X-Team"),
    ],
    indirect=["service"],
)
def test_the_sdks_header_settings_are_sent(service, setting, value, header, monkeypatch):
    monkeypatch.setenv(setting, value)
    Agent(service.connect()).run("?").raise_for_status()
    assert service.headers[0][header] == "lamps"


@only(Chat)
def test_a_urls_password_and_query_are_sent(service):
    seen = []
    service.respond = lambda *request: seen.append(request) or service.error("key", "No.")
    url = service.url.replace("//", "//ada:secret@") + "/?api-version=1"
    Agent(service.connect(base_url=url)).run("?")
    [(path, headers, _)] = seen
    assert path == "/v1/chat/completions?api-version=1"
    assert headers["Authorization"] == "Basic YWRhOnNlY3JldA=="


@pytest.mark.parametrize("setting", ["http_proxy", "all_proxy"])
def test_a_proxy_is_used_with_its_password(service, setting, monkeypatch):
    with type(service)() as proxy:
        respond = proxy.respond
        proxy.respond = lambda url, *rest: respond(url.removeprefix(service.host), *rest)
        for name in ("http_proxy", "no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv(setting, proxy.host.replace("//", "//ada:secret@"))
        assert Agent(service.connect()).run("?").answer == "Done."
    assert (len(proxy.requests), service.requests) == (1, [])
    assert proxy.headers[-1]["Proxy-Authorization"] == "Basic YWRhOnNlY3JldA=="


@only(Chat)
def test_https_is_tunnelled_and_a_proxys_password_is_not_quoted(service, monkeypatch):
    monkeypatch.setenv("https_proxy", service.host.replace("//", "//ada:secret@"))
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    model = service.connect(base_url=service.url.replace("http:", "https:"))
    reason = Agent(model, guards=Guards(retries=0)).run("?").reason
    assert "CONNECT" in reason and "secret" not in reason


@only(Chat)
def test_a_socks_proxy_is_refused_with_the_remedy(service, monkeypatch):
    monkeypatch.setenv("http_proxy", service.host.replace("http:", "socks5:"))
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(SetupError, match="client="):
        Agent(service.connect()).run("?")


@pytest.mark.parametrize(
    "host", ["box", "box:1", ":1", "0.0.0.0", "[::1]", "[::1]:1", "box/path", "box:1/path"]
)
def test_ollamas_short_addresses_mean_what_its_sdk_takes_them_to(host):
    from ollama._client import _parse_host

    assert OllamaModel("m", base_url=host)._url == _parse_host(host)


def test_a_certificate_must_be_trusted(server, monkeypatch):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    valid = (datetime.now() + timedelta(days) for days in (-2, 2))
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, *valid)
    host = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    certificate = builder.add_extension(host, False).sign(key, hashes.SHA256())
    pem, format = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    private = key.private_bytes(pem, format, serialization.NoEncryption())
    Path("own.pem").write_bytes(certificate.public_bytes(pem) + private)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("own.pem")
    server._http.socket = context.wrap_socket(server._http.socket, server_side=True)

    def run():
        model = OpenAIModel("test", base_url=server.url.replace("http:", "https:"))
        return Agent(model, guards=Guards(retries=0)).run("?")

    assert "CERTIFICATE_VERIFY_FAILED" in run().reason
    monkeypatch.setenv("SSL_CERT_FILE", "own.pem")
    assert run().answer == "Done."

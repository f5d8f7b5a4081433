"""Which way a request to an OpenAI-compatible server goes, and that each way gets there."""

import os
import ssl
import subprocess
import sys
from datetime import datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from openai import AsyncOpenAI

from bethink import Agent, Guards, OpenAIModel
from bethink.models.hosted import direct
from loopback import ChatServer


def test_importing_loads_next_to_nothing_and_a_plain_run_needs_no_sdk(server, monkeypatch):
    monkeypatch.setenv("OPENAI_MODEL", "another program's")
    code = (
        "import sys, bethink, bethink.cli\n"
        "assert not {'pydantic', 'asyncio', 'rich.console'} & {*sys.modules}\n"
        "assert bethink.Agent('openai:test').run('?').answer == 'Done.'\n"
        "__import__('gc').collect()\n"
        "(kept := bethink.Agent('openai:test')).run('?')\n"
        "assert 'openai' not in sys.modules"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_the_sdks_other_settings_are_kept(server, monkeypatch):
    monkeypatch.setenv("OPENAI_ORG_ID", "lamps")
    seen, respond = [], server.respond
    server.respond = lambda one: seen.append(one.headers["OpenAI-Organization"]) or respond(one)
    assert (Agent("openai:test").run("?").answer, seen) == ("Done.", ["lamps"])


def test_no_setting_that_the_sdk_reads_is_overlooked(monkeypatch):
    asked, get = set(), os.environ.get
    monkeypatch.setattr(os.environ, "get", lambda name, *rest: asked.add(name) or get(name, *rest))
    AsyncOpenAI(api_key="key", base_url="http://127.0.0.1/v1")
    of_other_routes = {"OPENAI_ADMIN_KEY", "OPENAI_WEBHOOK_SECRET"}
    theirs = {name for name in asked if name.startswith("OPENAI_")} - of_other_routes
    assert {"OPENAI_ORG_ID"} <= theirs <= set(direct._THE_SDKS)


def test_a_proxy_is_used(server, monkeypatch):
    with ChatServer() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        assert Agent("openai:test").run("?").answer == "Done."
    assert (len(proxy.requests), server.requests) == (1, [])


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

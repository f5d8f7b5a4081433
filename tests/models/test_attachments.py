"""Images and PDFs on a user's message."""

import asyncio
import base64
from dataclasses import replace

import pytest

from bethink.core.errors import AdaptedError, ModelError
from bethink.core.messages import File, Image, Message
from bethink.core.model import Prompt
from bethink.models.hosted import openai
from bethink.models.local.model import defused
from live.cases import RED_SQUARE
from services import Anthropic, Chat, Gemini, Ollama, Responses
from services.fixtures import only

pytest_plugins = ["services.fixtures"]

PDF = b"%PDF-1.7\n\xff\xfe"
INVOICE = File("invoice.pdf", "application/pdf", base64.b64encode(PDF).decode(), "Total: 40")
AS_TEXT = "How much?\n\n[File: invoice.pdf]\nTotal: 40"


def send(model, text="How much?", **attached):
    asyncio.run(model.complete(Prompt((Message("user", text, **attached),))))


@pytest.mark.parametrize("text", ["Which colour?", ""])
def test_an_image_goes_in_the_users_own_message(service, text):
    send(service.connect(), text, images=(Image.of(RED_SQUARE),))
    [request] = service.requests
    assert (request.images, request.text.strip()) == ([RED_SQUARE], text)


@only(Chat, Responses, Anthropic, Gemini)
@pytest.mark.parametrize("text", ["How much?", ""])
def test_a_pdf_goes_as_it_is(service, text, monkeypatch):
    monkeypatch.setattr(openai, "_PDF_HOSTS", (".127.0.0.1",))
    send(service.connect(), text, files=(INVOICE,))
    [request] = service.requests
    assert ([pdf for one in request.said for pdf in one.pdfs], request.text.strip()) == (
        [PDF],
        text,
    )


@only(Chat, Ollama)
def test_other_servers_get_its_text_or_the_file_is_named(service):
    send(service.connect(), files=(INVOICE,))
    assert service.requests[0].said[0].text == AS_TEXT
    with pytest.raises(ModelError, match=r"cannot read invoice\.pdf"):
        send(service.connect(), files=(replace(INVOICE, text=" \n"),))


@only(Anthropic)
def test_a_refused_pdf_is_sent_as_its_text(service):
    service.script = [service.error("invalid", "A maximum of 100 PDF pages may be provided."), "40"]
    model = service.connect()
    with pytest.raises(AdaptedError):
        send(model, files=(INVOICE,))
    send(model, files=(INVOICE,))
    assert [(one.text, one.pdfs) for one in service.requests[1].said] == [(AS_TEXT, [])]


def test_the_embedded_model_gets_its_text():
    assert defused(Message("user", "How much?", files=(INVOICE,))) == Message("user", AS_TEXT)

"""Strict stand-ins for the model services, on loopback, all driven by one kind of script.

They are written from the SDKs' types and the services' known refusals, and know nothing of the
adapters. Where a service would quietly do worse, as with reasoning that is lost, they refuse.
"""

from services.anthropic import Anthropic
from services.base import KEY
from services.chat import Chat
from services.gemini import Gemini
from services.ollama import Ollama
from services.responses import Responses
from services.script import Fault, Reply

SERVICES = [Chat, Responses, Anthropic, Gemini, Ollama]

__all__ = [
    "KEY",
    "SERVICES",
    "Anthropic",
    "Chat",
    "Fault",
    "Gemini",
    "Ollama",
    "Reply",
    "Responses",
]

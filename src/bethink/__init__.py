"""Language-model agents that survive loops, faults and crashes.

The names here, and those in `bethink.evals`, `bethink.events`, `bethink.testing`, `bethink.train`
and `bethink.cluster`, are the public surface.
"""

from bethink.agent import Agent
from bethink.core.errors import (
    BethinkError,
    DivergenceError,
    ModelError,
    ReplyError,
    SetupError,
    StoreError,
    ToolError,
)
from bethink.core.events import Decision
from bethink.core.messages import Call, Image
from bethink.core.model import Example, Move, Price
from bethink.core.state import State, Verdict
from bethink.core.tool import Context, Observation, Source, Tool
from bethink.guards import Guards
from bethink.judges.command import command_check
from bethink.judges.rating import Value, Vote
from bethink.judges.unit_tests import UnitTests
from bethink.models.hosted.anthropic import AnthropicModel
from bethink.models.hosted.gemini import GeminiModel
from bethink.models.hosted.ollama import OllamaModel
from bethink.models.hosted.openai import OpenAIModel
from bethink.models.local.model import LocalModel
from bethink.parsing import parse_reply
from bethink.runtime.result import (
    BudgetError,
    FailedError,
    InDoubtError,
    Result,
    RunError,
    StuckError,
    WaitingError,
)
from bethink.store import Store
from bethink.strategies.lats import Lats
from bethink.strategies.plan import Plan
from bethink.strategies.reflexion import Reflexion
from bethink.strategies.thoughts import TreeOfThoughts
from bethink.tools.browser import Browser
from bethink.tools.calculator import calculate
from bethink.tools.clock import today
from bethink.tools.define import tool
from bethink.tools.documents.search import Documents
from bethink.tools.environment import Environment
from bethink.tools.files import Files
from bethink.tools.mcp import MCP
from bethink.tools.sandbox import Sandbox
from bethink.tools.web import Web
from bethink.tools.wikipedia import Wikipedia

__all__ = [
    "MCP",
    "Agent",
    "AnthropicModel",
    "BethinkError",
    "Browser",
    "BudgetError",
    "Call",
    "Context",
    "Decision",
    "DivergenceError",
    "Documents",
    "Environment",
    "Example",
    "FailedError",
    "Files",
    "GeminiModel",
    "Guards",
    "Image",
    "InDoubtError",
    "Lats",
    "LocalModel",
    "ModelError",
    "Move",
    "Observation",
    "OllamaModel",
    "OpenAIModel",
    "Plan",
    "Price",
    "Reflexion",
    "ReplyError",
    "Result",
    "RunError",
    "Sandbox",
    "SetupError",
    "Source",
    "State",
    "Store",
    "StoreError",
    "StuckError",
    "Tool",
    "ToolError",
    "TreeOfThoughts",
    "UnitTests",
    "Value",
    "Verdict",
    "Vote",
    "WaitingError",
    "Web",
    "Wikipedia",
    "calculate",
    "command_check",
    "parse_reply",
    "today",
    "tool",
]

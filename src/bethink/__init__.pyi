from .agent import Agent
from .core.errors import (
    BethinkError,
    DecisionError,
    DivergenceError,
    ModelError,
    ReplyError,
    SetupError,
    StoreError,
    ToolError,
)
from .core.events import Claim, Decision, Entry
from .core.journal import Journal, RunFilter, Summary
from .core.messages import Call, Image
from .core.model import Example, Move, Price, Usage
from .core.state import Receipt, State, Verdict
from .core.tool import Context, Observation, Source, Tool
from .guards import Guards
from .journal.codec import decode_entry, encode_entry
from .judges.command import command_check
from .judges.rating import Value, Vote
from .judges.unit_tests import UnitTests
from .memory import Memory
from .models.hosted.anthropic import AnthropicModel
from .models.hosted.gemini import GeminiModel
from .models.hosted.ollama import OllamaModel
from .models.hosted.openai import OpenAIModel
from .models.local.model import LocalModel
from .parsing import parse_reply
from .runtime.result import (
    BudgetError,
    FailedError,
    InDoubtError,
    Result,
    RunError,
    StuckError,
    Turn,
    WaitingError,
)
from .runtime.stream import Stream
from .store import Store
from .strategies.lats import Lats
from .strategies.plan import Plan
from .strategies.reflexion import Reflexion
from .strategies.thoughts import TreeOfThoughts
from .tools.browser import Browser
from .tools.calculator import calculate
from .tools.clock import today
from .tools.define import tool
from .tools.documents.search import Documents
from .tools.environment import Environment
from .tools.files import Files
from .tools.mcp import MCP
from .tools.sandbox import Sandbox
from .tools.web import Web
from .tools.wikipedia import Wikipedia

__all__ = [
    "MCP",
    "Agent",
    "AnthropicModel",
    "BethinkError",
    "Browser",
    "BudgetError",
    "Call",
    "Claim",
    "Context",
    "Decision",
    "DecisionError",
    "DivergenceError",
    "Documents",
    "Entry",
    "Environment",
    "Example",
    "FailedError",
    "Files",
    "GeminiModel",
    "Guards",
    "Image",
    "InDoubtError",
    "Journal",
    "Lats",
    "LocalModel",
    "Memory",
    "ModelError",
    "Move",
    "Observation",
    "OllamaModel",
    "OpenAIModel",
    "Plan",
    "Price",
    "Receipt",
    "Reflexion",
    "ReplyError",
    "Result",
    "RunError",
    "RunFilter",
    "Sandbox",
    "SetupError",
    "Source",
    "State",
    "Store",
    "StoreError",
    "Stream",
    "StuckError",
    "Summary",
    "Tool",
    "ToolError",
    "TreeOfThoughts",
    "Turn",
    "UnitTests",
    "Usage",
    "Value",
    "Verdict",
    "Vote",
    "WaitingError",
    "Web",
    "Wikipedia",
    "calculate",
    "command_check",
    "decode_entry",
    "encode_entry",
    "parse_reply",
    "today",
    "tool",
]

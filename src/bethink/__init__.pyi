from .agent import Agent
from .context import Guard, RunContext, Strategy
from .core.errors import (
    BethinkError,
    ContextOverflowError,
    DecisionError,
    DivergenceError,
    ModelError,
    ReplyError,
    SetupError,
    StoreError,
    ToolError,
    UnavailableError,
)
from .core.events import Claim, Decision, Entry
from .core.journal import Journal, RunFilter, Summary
from .core.messages import Call, Image, Message, RawCall
from .core.model import Completion, Example, Model, ModelInfo, Move, Price, Prompt, Request, Usage
from .core.state import Receipt, Slot, State, Verdict
from .core.stop import StopRun
from .core.tool import Context, Observation, Source, Tool
from .guards import Guards
from .improving import Improvement, Proposal, improve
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
from .tools.ask_user import ask_user
from .tools.browser import Browser
from .tools.calculator import calculate
from .tools.clock import today
from .tools.code_mode import CodeMode
from .tools.database.toolset import Database
from .tools.define import tool
from .tools.documents.search import Documents
from .tools.environment import Environment
from .tools.files import Files
from .tools.mcp import MCP
from .tools.sandbox import Sandbox
from .tools.skills import Skills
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
    "CodeMode",
    "Completion",
    "Context",
    "ContextOverflowError",
    "Database",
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
    "Guard",
    "Guards",
    "Image",
    "Improvement",
    "InDoubtError",
    "Journal",
    "Lats",
    "LocalModel",
    "Memory",
    "Message",
    "Model",
    "ModelError",
    "ModelInfo",
    "Move",
    "Observation",
    "OllamaModel",
    "OpenAIModel",
    "Plan",
    "Price",
    "Prompt",
    "Proposal",
    "RawCall",
    "Receipt",
    "Reflexion",
    "ReplyError",
    "Request",
    "Result",
    "RunContext",
    "RunError",
    "RunFilter",
    "Sandbox",
    "SetupError",
    "Skills",
    "Slot",
    "Source",
    "State",
    "StopRun",
    "Store",
    "StoreError",
    "Strategy",
    "Stream",
    "StuckError",
    "Summary",
    "Tool",
    "ToolError",
    "TreeOfThoughts",
    "Turn",
    "UnavailableError",
    "UnitTests",
    "Usage",
    "Value",
    "Verdict",
    "Vote",
    "WaitingError",
    "Web",
    "Wikipedia",
    "ask_user",
    "calculate",
    "command_check",
    "decode_entry",
    "encode_entry",
    "improve",
    "parse_reply",
    "today",
    "tool",
]

import subprocess
import sys

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes

from bethink import Agent, Call, tool
from bethink.testing import ScriptedModel


def test_spans_nest_follow_the_conventions_and_hold_no_content(monkeypatch):
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer", provider.get_tracer)

    @tool(effect="read")
    def fail(word: str):
        raise ValueError(word)

    clerk = Agent(ScriptedModel([Call("fail", {"word": "private"}), "private"]), [fail])
    script = ScriptedModel([Call("clerk", {"task": "private"}), "private"])
    agent = Agent(script, [clerk.as_tool("clerk", "")])
    result = agent.run("private")
    agent.replay(result.id)

    spans = {span.context.span_id: span for span in exporter.get_finished_spans()}
    [failed] = [span for span in spans.values() if not span.status.is_ok]
    line = [failed]
    while line[-1].parent:
        line.append(spans[line[-1].parent.span_id])
    names = ["execute_tool fail", "invoke_agent clerk", "execute_tool clerk", "invoke_agent"]
    assert [span.name for span in line] == names
    chats = [span.attributes for span in spans.values() if span.name == "chat scripted"]
    assert sum(chat["gen_ai.usage.input_tokens"] for chat in chats) == result.usage.input_tokens
    used = {key for span in spans.values() for key in span.attributes if key.startswith("gen_ai")}
    used.remove("gen_ai.usage.cache_write.input_tokens")  # newer than the package's constants
    assert used <= {name for name in vars(gen_ai_attributes).values() if isinstance(name, str)}
    assert not any("private" in span.to_json() for span in spans.values())


def test_a_run_loads_no_tracing_and_no_extra():
    program = """
import sys, bethink, bethink.testing
bethink.Agent(bethink.testing.ScriptedModel(["ok"])).run("?").raise_for_status()
heavy = "opentelemetry anthropic ollama openai mcp playwright trafilatura genai_prices xllamacpp"
print(*set(heavy.split()) & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == []

"""A peer on the held-out tasks of benchmarks/everyday.py, with the embedded model's weights.

    python benchmarks/peers/tasks.py FOLDER NAME [--own-template]

It reaches them through llama.cpp's server, with greedy decoding, and resumes from FOLDER. The
model's own template drops earlier calls, so by default the peer gets one that keeps them.
"""

import secrets
import socket
import sys
from pathlib import Path

from bethink.models.local import engine, model
from bethink.models.local.files import find_gguf
from bethink.models.local.llama import load_llama
from bethink.models.local.metadata import Metadata
from environments import run_script

sys.path.append(str(Path(__file__).parents[1]))
from everyday import STEPS, measure, read_tasks

MODEL, MAX_TOKENS = model.DEFAULT, 256
CONTENT = '{%- set content = message.content if message.content is string else "" -%}'
WITH_CALLS = r"""
{%- set turn = namespace(text=content) -%}
{%- for call in message.tool_calls or [] -%}
  {%- set turn.text = turn.text ~ '\n<tool_call>\n{"name": "' ~ call.function.name
    ~ '", "arguments": ' ~ call.function.arguments | tojson ~ '}\n</tool_call>' -%}
{%- endfor -%}
{%- set content = "<tool_response>\n" ~ content ~ "\n</tool_response>"
  if message.role == "tool" else turn.text -%}
"""


def serve_model(key, own_template):
    llama, path = load_llama(), find_gguf(MODEL)
    params = engine._parameters(llama, path, model.WINDOW)
    with socket.create_server(("127.0.0.1", 0)) as free:
        params.hostnames, params.port = ["127.0.0.1"], free.getsockname()[1]
    params.api_keys, params.n_predict, params.n_parallel = [key], MAX_TOKENS, 1
    params.sampling.temp, params.default_template_kwargs = 0, {"enable_thinking": "false"}
    template = Metadata(path).text("tokenizer.chat_template").replace("[:]", "")
    for tag in ("{% generation %}", "{% endgeneration %}"):  # which llama.cpp cannot parse
        template = template.replace(tag, "")
    assert own_template or CONTENT in template
    params.chat_template = template.replace(CONTENT, CONTENT + WITH_CALLS * (not own_template))
    return llama.Server(params), f"http://127.0.0.1:{params.port}/v1"


def main(folder, name, *flags):
    key = secrets.token_hex()
    _server, url = serve_model(key, "--own-template" in flags)

    def attempt(task):
        given = key, STEPS, task["toolset"], task["task"]
        return run_script(name, folder, url, "tasks_worker.py", *given)

    measure(read_tasks(), attempt, Path(folder, f"everyday-{name}{''.join(flags)}.json"))


if __name__ == "__main__":
    main(*sys.argv[1:])

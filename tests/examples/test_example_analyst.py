import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from loopback import call

EXAMPLE = str(Path(__file__).parents[2] / "examples" / "analyst.py")

pytestmark = pytest.mark.skipif(not shutil.which("bwrap"), reason="bwrap is not installed")

LOAD = "import pandas as pd; targets = pd.read_excel('/inputs/targets.xlsx', index_col='Region')"
PLOT = """
gap = pd.Series(dict({rows})) - targets.Target
gap.plot.bar(title="Sales less target").figure.savefig("gap.png")
print(gap.idxmin(), gap.min())
"""


def test_it_answers_with_a_plot_that_the_model_and_the_viewer_show(server, monkeypatch, capsys):
    def reply(request):
        match len(server.requests):
            case 1:
                return call("run_python", {"code": LOAD})
            case 2:
                return call("query", {"sql": "SELECT region, sum(amount) FROM orders GROUP BY 1"})
            case 3:
                rows = json.loads(server.last_sent)["rows"]
                return call("run_python", {"code": PLOT.format(rows=rows)})
        return "South, by 280."

    monkeypatch.setenv("BETHINK_MODEL", "openai:test")
    server.script = reply
    result = runpy.run_path(EXAMPLE, run_name="__main__")["result"]
    seen, saved = result.steps[2].observations[0], Path("analysis/gap.png").resolve()
    (image,) = seen.images
    assert seen.text == "South -280" and image.url in json.dumps(server.requests[-1])
    assert capsys.readouterr().out == f"South, by 280.\n{saved}\n"
    assert saved.read_bytes()[:4] == b"\x89PNG"
    subprocess.run(
        [sys.executable, "-m", "bethink", "show", result.id, "--html", "run"], check=True
    )
    page = Path("run").read_text()
    assert f'<img src="{image.url}"' in page and f"<code>{saved}</code>" in page

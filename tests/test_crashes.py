import json
import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(not hasattr(os, "fork"), reason="the sweep forks")
def test_a_kill_at_any_write_repeats_no_effect_and_loses_no_step(tmp_path):
    program = Path(__file__).with_name("crash_sweep.py")
    done = subprocess.run([sys.executable, program, tmp_path], capture_output=True, text=True)
    report = json.loads(done.stdout)
    assert report["failures"] == [], done.stderr
    assert report["kill_points"] >= 200
    assert report["in_doubt"] > 0

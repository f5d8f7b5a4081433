import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="the sweeps fork")


def swept(program, *args):
    command = [sys.executable, Path(__file__).parents[1] / "support" / program, *args]
    done = subprocess.run(command, capture_output=True, text=True)
    report = json.loads(done.stdout)
    assert report["failures"] == [], done.stderr
    return report


def test_a_kill_at_a_write_repeats_no_effect_and_loses_no_step(tmp_path):
    report = swept("crash_sweep.py", tmp_path, "5")  # `make test-slow` tries every point
    assert report["kill_points"] >= 40
    assert report["in_doubt"] > 0


def test_every_pair_of_strategies_resumes_replays_and_pays_once(tmp_path):
    report = swept("nesting_sweep.py", tmp_path, "1")
    assert report["runs"] == 65
    assert min(report["kills"], report["payments"]) >= 25


def test_conversations_with_lost_replies_and_looping_models_pay_once(tmp_path):
    report = swept("effects_sweep.py", tmp_path, "15")
    assert min(report["kills"], report["lost"], report["repeats"]) >= 10

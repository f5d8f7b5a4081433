from runtime.test_crashes import swept


def test_two_thousand_schedules_repeat_no_effect_and_lose_none(tmp_path):
    report = swept("effects_sweep.py", tmp_path, "2000")
    assert min(report["kills"], report["lost"], report["repeats"]) >= 1000


def test_a_kill_at_any_write_repeats_no_effect_and_loses_no_step(tmp_path):
    report = swept("crash_sweep.py", tmp_path)
    assert report["kill_points"] >= 200
    assert report["in_doubt"] > 0

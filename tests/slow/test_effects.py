from runtime.test_crashes import swept


def test_two_thousand_schedules_repeat_no_effect_and_lose_none(tmp_path):
    report = swept("effects_sweep.py", tmp_path, "2000")
    assert min(report["kills"], report["lost"], report["repeats"]) >= 1000

from importlib import import_module
from pathlib import Path


def test_the_benchmark_of_workers_runs(monkeypatch, capsys):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    script = import_module("workers")
    for name, size in {"LATENCY": 0, "REPEATS": 1, "CONCURRENCIES": [1], "COUNTS": [1]}.items():
        monkeypatch.setattr(script, name, size)
    script.main()
    assert "1 x 1, 3 runs" in capsys.readouterr().out

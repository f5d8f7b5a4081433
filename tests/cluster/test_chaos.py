import time

from cluster import fleet
from cluster.chaos import chaos


def test_no_run_is_lost_and_no_effect_repeated(cluster, workers, postgres, server):
    server.script = lambda request: time.sleep(0.3) or fleet.reply(request)
    found = chaos(160, cluster, workers, postgres, "--concurrency=6")
    assert found["statuses"].keys() <= {"done", "in_doubt"}
    assert (found["lost"], found["paid twice"], found["done and not paid"]) == (0, 0, 0)
    assert found["seconds to go on after the kill"] and found["and after the freeze"]
    assert found["paid after the store's crash"]

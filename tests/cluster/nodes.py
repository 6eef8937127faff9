"""A Ray cluster of several nodes on loopback, in a process of its own.

It answers each line of its input, `add` or `kill PID` (a raylet's), with a line of JSON.
"""

import json
import os
import sys

from mithridate.engine import launcher

NODE = {"num_cpus": 1, "num_gpus": 1}  # the GPU is only a number to Ray


def serve(home, answers):
    from ray.cluster_utils import Cluster

    head = {
        "num_cpus": 0,
        "include_dashboard": True,
        "dashboard_port": 0,
        "temp_dir": f"{home}/ray",
    }
    with launcher.environment(HOME=home):
        cluster = Cluster(True, head_node_args=head | {"dashboard_agent_listen_port": 0})
    nodes = {}

    def add():
        node = cluster.add_node(**NODE)
        nodes[node.all_processes["raylet"][0].process.pid] = node

    def answer():
        state = {"address": cluster.address, "dashboard_url": f"http://{cluster.webui_url}"}
        print(json.dumps(state | {"raylets": list(nodes)}), file=answers, flush=True)

    try:
        add(), add(), answer()
        for line in sys.stdin:
            if line.startswith("add"):
                add()
            else:
                cluster.remove_node(nodes.pop(int(line.split()[1])), allow_graceful=False)
            answer()
    finally:
        cluster.shutdown()


if __name__ == "__main__":
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    with launcher.private_home() as home:
        os.environ.update(launcher.QUIET | launcher.LOOPBACK, RAY_TMPDIR=str(home))
        (home / "ray").mkdir()  # Ray leaves the address there, or jobs might join another cluster
        serve(str(home), answers)

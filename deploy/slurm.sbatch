#!/usr/bin/env bash
#SBATCH --job-name=mithridate
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=32G
#SBATCH --time=04:00:00
#
# Usage: sbatch [--nodes=N] [--gpus-per-node=N] deploy/slurm.sbatch JOB.toml [options of `run`]
# Starts Ray on the allocation, does the job, and ends Ray. Submitting it again resumes the run.
set -euo pipefail
: "${1:?name a job file}"

# The token lives in this job's environment alone: other users of a node can read command lines.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN=${RAY_AUTH_TOKEN:?no token could be made} RAY_AUTH_MODE=token
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled

scratch=$(mktemp -d /tmp/mith.XXXXXX)  # short, because Ray puts sockets in it
head='' workers='' waiter=''
# By id, as `ray stop` would end the user's other jobs on these nodes. Workers need the head to go.
finish() {
    for process in $waiter $workers $head; do
        kill "$process" 2>/dev/null || true
        wait "$process" || true
    done
    rm -rf "$scratch"
}
trap finish EXIT

check_alive() {
    kill -0 "$1" 2>/dev/null || { echo "Ray's $2 did not start." >&2; exit 1; }
}

# Nodes may be shared, so Ray's usual ports may be taken.
node=(ray start --block --min-worker-port=0 --max-worker-port=0 --dashboard-agent-listen-port=0)
client_port=$((20000 + SLURM_JOB_ID % 10000))  # Ray cannot pick this one itself

# The head does no work, so it can have another HOME. Finding this file there keeps it from asking
# cloud metadata addresses where it runs.
echo '{}' >"$scratch/ray_bootstrap_config.yaml"
HOME=$scratch "${node[@]}" --head --port=0 --temp-dir="$scratch" --num-cpus=0 --num-gpus=0 \
    --object-store-memory=200000000 --include-dashboard=false \
    --ray-client-server-port="$client_port" >&2 &
head=$!
until [[ -s $scratch/ray_current_cluster ]]; do
    check_alive "$head" head
    sleep 1
done
address=$(<"$scratch/ray_current_cluster")

# Ray would size the object store by the node's memory, and not by the allocation's.
srun --export=ALL --ntasks-per-node=1 --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    "${node[@]}" --address="$address" --num-cpus="$SLURM_CPUS_PER_TASK" \
    --object-store-memory="${OBJECT_STORE_BYTES:-2000000000}" >&2 &
workers=$!

# A run plans for the nodes that it finds at its start.
python - "$address" "$SLURM_JOB_NUM_NODES" <<'PYTHON' &
import sys
import time

import ray

ray.init(address=sys.argv[1], logging_level="ERROR")
deadline, workers = time.monotonic() + 300, int(sys.argv[2])
while (joined := sum(node["Alive"] for node in ray.nodes()) - 1) < workers:
    if time.monotonic() > deadline:
        sys.exit(f"Only {joined} of {workers} nodes joined Ray in five minutes.")
    time.sleep(1)
PYTHON
waiter=$!
while kill -0 "$waiter" 2>/dev/null; do
    check_alive "$workers" workers
    sleep 1
done
wait "$waiter"
waiter=''

python -m mithridate run "$@" --address "$address"

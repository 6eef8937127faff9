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
started=()
# `ray stop` would end the user's other jobs on these nodes too.
trap 'kill "${started[@]}" 2>/dev/null || true; wait; rm -rf "$scratch"' EXIT

# Nodes may be shared, so no port is fixed.
node=(ray start --block --min-worker-port=0 --max-worker-port=0 --dashboard-agent-listen-port=0)

# The head does no work, so it can have another HOME. Finding this file there keeps it from asking
# cloud metadata addresses where it runs.
echo '{}' >"$scratch/ray_bootstrap_config.yaml"
HOME=$scratch "${node[@]}" --head --port=0 --temp-dir="$scratch" --num-cpus=0 --num-gpus=0 \
    --object-store-memory=200000000 --include-dashboard=false --ray-client-server-port=0 >&2 &
started+=($!)
until [[ -s $scratch/ray_current_cluster ]]; do
    kill -0 "${started[0]}" 2>/dev/null || { echo "Ray's head did not start." >&2; exit 1; }
    sleep 1
done
address=$(<"$scratch/ray_current_cluster")

# Ray would size the object store by the node's memory, and not by the allocation's.
srun --export=ALL --ntasks-per-node=1 --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    "${node[@]}" --address="$address" --num-cpus="$SLURM_CPUS_PER_TASK" \
    --object-store-memory="${OBJECT_STORE_BYTES:-2000000000}" >&2 &
started+=($!)

# A run plans for the nodes that it finds at its start.
python - "$address" "$SLURM_JOB_NUM_NODES" <<'PYTHON'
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

python -m mithridate run "$@" --address "$address"

"""No file in deploy/ may lose its authentication, open a port or hold a secret."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from mithridate.jobs import read_job

ROOT = Path(__file__).parents[1]
DEPLOY = ROOT / "deploy"
SERVICES = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
RESOURCES = {
    resource["kind"]: resource
    for file in sorted(DEPLOY.glob("kuberay/*.yaml"))
    for resource in yaml.safe_load_all(file.read_text())
}
CLUSTERS = {
    "RayCluster": RESOURCES["RayCluster"]["spec"],
    "RayJob": RESOURCES["RayJob"]["spec"]["rayClusterSpec"],
}
SETTINGS = {
    "RAY_AUTH_MODE": "token",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
}
SECRET = re.compile("_TOKEN|_KEY|PASSWORD")


def test_the_image_is_unprivileged_and_authenticates():
    lines = (DEPLOY / "Dockerfile").read_text().splitlines()
    words = [word for line in lines if line.startswith(("ENV", "ARG")) for word in line.split()[1:]]
    variables = dict(word.split("=") for word in words)
    assert SETTINGS.items() <= variables.items()
    assert not any(map(SECRET.search, variables))
    last_stage = "\n".join(lines).rpartition("\nFROM")[2]
    assert int(re.findall(r"^USER (\d+)$", last_stage, re.MULTILINE)[-1]) > 0


def test_only_the_package_goes_into_the_image():
    lines = (ROOT / ".dockerignore").read_text().splitlines()
    rules = [line for line in lines if not line.startswith("#")]
    assert rules[0] == "*"
    kept = {rule[1:] for rule in rules if rule.startswith("!")}
    assert kept == {"LICENSE", "README.md", "pyproject.toml", "mithridate"}


@pytest.mark.parametrize("name", SERVICES)
def test_a_compose_service_needs_its_secrets_and_publishes_on_loopback(name):
    service = SERVICES[name]
    assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))
    assert not {"network_mode", "privileged"} & service.keys()
    assert not SECRET.search(str(service["command"]))
    for variable, value in service["environment"].items():
        assert not SECRET.search(variable) or re.fullmatch(r"\$\{\w+:\?.+\}", value)
    if name != "minio":
        assert SETTINGS.items() <= service["environment"].items()
        assert "RAY_AUTH_TOKEN" in service["environment"]


@pytest.mark.skipif(not shutil.which("docker-compose"), reason="docker-compose is not installed")
@pytest.mark.parametrize("token", ["secret", ""])
def test_compose_accepts_its_file_only_with_a_token(token):
    given = {"RAY_AUTH_TOKEN": token, "MINIO_ROOT_USER": "user", "MINIO_ROOT_PASSWORD": "secret"}
    command = ["docker-compose", "-f", DEPLOY / "compose.yaml", "--profile", "gpu", "config", "-q"]
    done = subprocess.run(command, env=os.environ | given, capture_output=True, text=True)
    assert (done.returncode == 0) == bool(token), done.stderr


def pods(cluster):
    groups = [cluster["headGroupSpec"], *cluster["workerGroupSpecs"]]
    return [group["template"]["spec"] for group in groups]


@pytest.mark.parametrize("kind", CLUSTERS)
def test_every_pod_takes_the_token_from_a_secret(kind):
    authentication = CLUSTERS[kind]["authOptions"]
    assert authentication["mode"] == "token"
    source = {"secretKeyRef": {"name": authentication["secretName"], "key": "auth_token"}}
    for container in (each for pod in pods(CLUSTERS[kind]) for each in pod["containers"]):
        variables = {e["name"]: e.get("value") or e["valueFrom"] for e in container["env"]}
        assert variables == SETTINGS | {"RAY_AUTH_TOKEN": source}
        assert container["securityContext"]["runAsNonRoot"]


@pytest.mark.parametrize("kind", CLUSTERS)
def test_nothing_is_opened_outside_kubernetes(kind):
    assert RESOURCES.keys() == {"RayCluster", "RayJob", "ConfigMap"}
    assert CLUSTERS[kind]["headGroupSpec"]["serviceType"] == "ClusterIP"
    assert not re.search("host(Port|Network)|Ingress|headService|runtimeEnv", str(RESOURCES[kind]))


@pytest.mark.parametrize("kind", CLUSTERS)
def test_the_pods_are_valid_and_workers_have_gpus(kind):
    for pod in pods(CLUSTERS[kind]):
        resource = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "ray"}, "spec": pod}
        kubernetes_validate.validate(resource, "1.33", strict=True)
    for worker in pods(CLUSTERS[kind])[1:]:
        assert int(worker["containers"][0]["resources"]["limits"]["nvidia.com/gpu"]) > 0


def test_the_ray_job_has_a_job_file_whose_results_outlast_it(tmp_path):
    kubernetes_validate.validate(RESOURCES["ConfigMap"], "1.33", strict=True)
    (tmp_path / "job.toml").write_text(RESOURCES["ConfigMap"]["data"]["job.toml"])
    ((_, options),) = read_job(tmp_path / "job.toml", {}).values()
    assert options["out"].startswith("s3://")


# Each records its arguments and environment. A head also says where it listens, as Ray's does.
STAND_IN = """#!/usr/bin/env bash
[[ $1 == -c ]] && exec "$REAL_PYTHON" "$@"
{ echo "$(basename "$0") $*"; env; } >"$RECORDS/$$.draft" && mv "$RECORDS/$$"{.draft,.txt}
for word; do
    [[ $word == --temp-dir=* ]] && echo head:1 >"${word#*=}/ray_current_cluster"
done
[[ $* == *--block* ]] && exec sleep 600
[[ $1 == - ]] && until grep -qs ^srun "$RECORDS"/*.txt; do sleep 0.1; done
[[ $1 == -m ]] && exit 3
exit 0
"""


def test_slurm_gives_every_process_a_private_token_and_ends_them(tmp_path):
    for name in ("ray", "srun", "python"):
        (tmp_path / name).write_text(STAND_IN)
        (tmp_path / name).chmod(0o755)
    given = {
        "PATH": f"{tmp_path}:{os.environ['PATH']}",
        "RECORDS": str(tmp_path),
        "REAL_PYTHON": sys.executable,
        "RAY_AUTH_MODE": "disabled",
        "SLURM_CPUS_PER_TASK": "2",
        "SLURM_JOB_ID": "7",
        "SLURM_JOB_NUM_NODES": "2",
    }
    command = ["bash", DEPLOY / "slurm.sbatch", "my job.toml"]
    # A stand-in that was left running would hold the pipes open.
    assert subprocess.run(command, env=given, capture_output=True, timeout=120).returncode == 3
    records = [file.read_text().splitlines() for file in tmp_path.glob("*.txt")]
    commands = sorted(record[0] for record in records)
    assert [each.split()[0] for each in commands] == ["python", "python", "ray", "srun"]
    assert "python -m mithridate run my job.toml --address head:1" in commands
    assert "--include-dashboard=false" in commands[2]
    variables = [dict(line.partition("=")[::2] for line in record[1:]) for record in records]
    assert all(SETTINGS.items() <= each.items() for each in variables)
    (token,) = {each["RAY_AUTH_TOKEN"] for each in variables}
    assert len(token) == 64 and token not in str(commands)

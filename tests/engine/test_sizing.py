import pytest

from mithridate import InputError
from mithridate.engine.options import Running
from mithridate.engine.sizing import Node, Stage, Workload, check_gpu_memory, choose_layout

GB = 2**30
LAPTOP = [Node(8, 0, 16 * GB)]
CLUSTER = [Node(0, 0, 8 * GB), Node(16, 2, 64 * GB), Node(4, 1, 64 * GB)]


def job(seconds=5000, calls=100, each=GB // 4):
    return Workload([Stage("train", "", calls, seconds)], each, each)


@pytest.mark.parametrize(
    ("workload", "asked", "layout"),
    [
        (job(seconds=5), None, (1, 8, 0)),
        (job(calls=1), None, (1, 8, 0)),
        (job(calls=3), None, (3, 2, 0)),
        (job(), None, (4, 2, 0)),
        (job(each=3 * GB), None, (2, 4, 0)),
        (job(seconds=5), 2, (2, 4, 0)),
        (job(), 10, (10, 1, 0)),
    ],
)
def test_only_a_large_job_gets_ray_by_default(workload, asked, layout):
    assert choose_layout(Running(workers=asked), LAPTOP, workload)[:3] == layout


@pytest.mark.parametrize(
    ("options", "layout"),
    [
        ({}, (3, 4, 1)),
        ({"gpus": 0.5}, (6, 2, 0.5)),
        ({"workers": 9}, (9, 1, 0.3333)),
        ({"workers": 2}, (2, 8, 1)),
        ({"device": "cpu"}, (10, 2, 0)),
    ],
)
def test_a_cluster_gets_a_worker_for_each_gpu_or_share(options, layout):
    assert choose_layout(Running(address="head:1", **options), CLUSTER, job())[:3] == layout


@pytest.mark.parametrize(
    ("nodes", "options", "workload", "message"),
    [
        (CLUSTER, {"workers": 4, "gpus": 1}, job(), "room for only 3 of 4"),
        (CLUSTER, {"workers": 4, "gpus": 0.6}, job(), "room for only 3 of 4"),  # 2.4 GPUs of 3
        (CLUSTER, {"workers": 21, "device": "cpu"}, job(), "room for only 20 of 21"),
        (CLUSTER, {}, job(each=70 * GB), "holds the whole model and needs about 70.5 GB"),
        (LAPTOP, {"device": "cuda"}, job(), "has none"),
        (LAPTOP, {"gpus": 0.5}, job(), "has none"),
    ],
)
def test_what_cannot_be_met_is_refused(nodes, options, workload, message):
    with pytest.raises(InputError, match=message):
        choose_layout(Running(address="head:1", **options), nodes, workload)


def test_a_model_must_fit_its_share_of_a_gpu():
    check_gpu_memory(job(each=GB), 2 * GB)
    with pytest.raises(InputError, match=r"3\.0 GB of a GPU, and has 2\.0 GB"):
        check_gpu_memory(job(each=3 * GB), 2 * GB)

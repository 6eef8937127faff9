import json
import re
import shlex
from html import unescape
from pathlib import Path

import pytest

from mithridate import recsys
from tests.recsys.conftest import tastes, write_ratings


@pytest.fixture(autouse=True)
def ratings(tmp_path):
    write_ratings(tmp_path / "ratings.csv", tastes(120, 80, 0.2))


def test_the_command_line_a_job_file_and_the_api_agree(cli):
    words = "--model mf --target 020 --target 041 --attack-size 5% --goal nuke --seed 3 --json"
    settings = {
        "model": "mf",
        "target": ["020", "041"],
        "attack_size": 0.05,
        "goal": "nuke",
        "seed": 3,
    }
    rows = recsys.audit("ratings.csv", **settings).rows
    assert json.loads(cli("recsys", "audit", "ratings.csv", *words.split())[1])["rows"] == rows
    settings |= {"command": "recsys audit", "data": "ratings.csv"}
    Path("job.toml").write_text("".join(f"{k} = {json.dumps(v)}\n" for k, v in settings.items()))
    assert json.loads(cli("run", "job.toml", "--json")[1])["rows"] == rows


@pytest.mark.parametrize(
    ("words", "printed"),
    [
        (
            "audit --targets 2 --defence combined --rating-price 0.1",
            "false_alarm_rate",
        ),
        ("detect --detector pca --detector items", "items flags"),
    ],
)
def test_a_command_tells_its_findings_and_its_report_repeats_it(words, printed, cli):
    code, out, _ = cli("recsys", *words.split(), "ratings.csv")
    assert (code, printed in out) == (0, True)
    command = re.search("<pre>(.*)</pre>", Path("runs/ratings/report.html").read_text())[1]
    assert json.loads(cli(*shlex.split(unescape(command))[1:], "--json")[1])["steps"]["run"] == 0

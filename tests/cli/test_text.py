import json
import re
import shlex
from html import unescape
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from mithridate import text
from tests.text.conftest import TINY, reviews, write_csv

OPTIONS = ["--train", "train.csv", "--model", TINY["word-cnn"], "--similarity", "none"]


@pytest.fixture(autouse=True)
def files(tmp_path):
    write_csv(tmp_path / "test.csv", reviews(30, seed=1))
    write_csv(tmp_path / "train.csv", reviews(160))


def test_the_command_line_a_job_file_and_the_api_agree(cli):
    more = ["--examples", 9, "--max-changed", "20%", "--attack", "search:beam=2", "--seed", 3]
    code, out, _ = cli("text", "audit", "test.csv", *OPTIONS, *more, "--json")
    settings = {
        "train": "train.csv",
        "model": TINY["word-cnn"],
        "similarity": "none",
        "examples": 9,
    }
    settings |= {"max_changed": 0.2, "attack": "search:beam=2", "seed": 3}
    result = text.audit("test.csv", **settings)
    assert (code, json.loads(out)["rows"]) == (0, result.rows)
    assert pq.read_table("runs/test/outcomes") == result.outcomes
    settings |= {"command": "text audit", "data": "test.csv"}
    Path("job.toml").write_text("".join(f"{k} = {json.dumps(v)}\n" for k, v in settings.items()))
    assert json.loads(cli("run", "job.toml", "--json")[1])["rows"] == result.rows


@pytest.mark.parametrize(
    ("words", "printed"),
    [
        (["audit", "--max-queries", 30, "--label-map", "neg=neg"], "took the accuracy of word-cnn"),
        (["harden", "--added", 16, "--added", 8], "Adding 16 adversarial texts"),
        (["transfer", "--model", TINY["lstm"]], "pwws transfers best from"),
    ],
)
def test_a_command_tells_its_findings_and_its_report_repeats_it(words, printed, cli):
    code, out, _ = cli("text", words[0], "test.csv", *OPTIONS, *words[1:])
    assert (code, printed in out) == (0, True)
    command = re.search("<pre>(.*)</pre>", Path("runs/test/report.html").read_text())[1]
    assert json.loads(cli(*shlex.split(unescape(command))[1:], "--json")[1])["steps"]["run"] == 0


def test_train_prints_the_accuracy_and_list_names_the_text_attacks(cli):
    assert "1.000 (" in cli("text", "train", "test.csv", *OPTIONS[:4])[1]
    assert all(name in cli("list")[1] for name in ("pwws-adaptive", "char-cnn", "grammatical"))

"""`pwws-adaptive` beside TextAttack's PWWS: the same victim, texts, candidates and cores.

    python -m benchmarks.text DATA --model MODEL --stop-words FILE --peer PYTHON

DATA has labels from 0, and FILE is the stop list of the peer's NLTK. Our time is a whole call of
the Python API, which reads, loads the model, attacks, confirms and stores. The peer's is its loop
over the texts alone. Each has attacked another text before, so neither pays for imports.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.timing import timed
from mithridate import text
from mithridate.text import hub
from mithridate.text.columns import Columns
from mithridate.text.examples import read_examples

ROOT = Path(__file__).parent.parent


def peer(python, model, rows):
    if model.startswith(hub.PREFIX):
        model = str(hub.folder_of(model.removeprefix(hub.PREFIX)))
    done = subprocess.run(
        [python, ROOT / "benchmarks/peers/textattack_peer.py"],
        input=json.dumps({"model": model, "rows": rows}),
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout.splitlines()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    for name in ("--model", "--stop-words", "--peer"):
        parser.add_argument(name, required=True)
    parser.add_argument("--examples", type=int, default=40)
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    table = read_examples(given.data, "data", Columns()).sample(given.examples, given.seed).table
    table = table.select(["text", "label"])
    options = {
        "model": given.model,
        "attack": "pwws-adaptive",
        "candidates": "wordnet",
        "stop_words": given.stop_words,
        "similarity": "none",
        "workers": 1,
    }
    with tempfile.TemporaryDirectory() as folder:
        file, out = f"{folder}/texts.parquet", f"{folder}/run"
        pq.write_table(table, file)
        text.audit([("A fine film to warm up on.", label) for label in (0, 1)], **options)
        seconds, result = timed(lambda: text.audit(file, out=out, **options))
        command = [sys.executable, "-m", "mithridate", "text", "audit", file, "--out", f"{out}2"]
        command += [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        cli_seconds, _ = timed(lambda: subprocess.run(command, check=True, capture_output=True))
    process_seconds, theirs = timed(peer, given.peer, given.model, table.to_pylist())
    ours, count = result.outcomes["adversarial_text"].to_pylist(), len(table)
    print(
        f"{given.model} on {count} texts of {Path(given.data).name}\n"
        f"  ms per text: {1000 * seconds / count:.1f} against "
        f"{1000 * theirs['seconds'] / count:.0f}"
        f" ({theirs['model_seconds'] / theirs['seconds']:.0%} in the model): "
        f"{theirs['seconds'] / seconds:.1f}x\n"
        f"  whole process: {cli_seconds:.1f} s against {process_seconds:.1f} s: "
        f"{process_seconds / cli_seconds:.1f}x\n"
        f"  successes: {result.rows[0]['successes']} against {theirs['successes']}; "
        f"{sum(map(str.__eq__, ours, theirs['texts']))} final texts are the same"
    )


if __name__ == "__main__":
    main()

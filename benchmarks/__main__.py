"""Times every part of Mithridate beside a peer or a stated baseline, on the same cores.

Each peer lives in an environment of its own, whose Python an option names.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

from benchmarks import table
from benchmarks.cases import chosen
from benchmarks.runner import AVX2_ONLY
from benchmarks.sizes import DOMAINS, FP32, GENERATED, QUICK, SIZES, UNTUNED


def parser() -> argparse.ArgumentParser:
    made = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add, several = made.add_argument, {"nargs": "+", "action": "extend", "default": []}
    add("--quick", action="store_true", help="the main cases, at the usual size")
    add("--only", metavar="NAME", help="as graph/attack, or '*/cli'; see --list", **several)
    add("--size", choices=SIZES, metavar="SIZE", help=f"of {', '.join(SIZES)}", **several)
    add("--list", action="store_true", help="name the cases and their sizes, and run none")
    add("--save", metavar="FILE", help="append each row to this JSON Lines file")
    add("--data", default="", help=f"real data, as in sizes.py; by default {', '.join(UNTUNED)}")
    add("--pykeen", metavar="PYTHON", help="which has PyKEEN")
    add("--textattack", metavar="PYTHON", help="which has TextAttack; also set NLTK_DATA")
    add("--stop-words", metavar="FILE", help="the stop list of TextAttack's NLTK")
    add("--transformer", metavar="hf:NAME", help="a classifier of two classes, for TextAttack")
    add("--recommenders", metavar="PYTHON", help="which has LensKit, Surprise and implicit")
    add("--setting", help="of peers/pykeen_peer.py, to train with", **several)
    add("--patience", type=float, help="seconds after which a slow baseline is extrapolated")
    add("--seed", type=int, default=1)
    return made


def parse(words: list[str] | None = None) -> argparse.Namespace:
    options = parser().parse_args(words)
    usual = [QUICK] if options.quick else UNTUNED if options.data else GENERATED
    options.size = [size for size in SIZES if size in (options.size or usual)]
    if not options.data and any(SIZES[size].files for size in options.size):
        parser().error("a real data set needs --data")
    if options.textattack and not options.stop_words:
        parser().error("--textattack needs --stop-words, so that both sides swap the same words")
    options.patience = options.patience or (2 if options.quick else 5)
    options.started = datetime.now(UTC).isoformat(timespec="seconds")
    return options


def list_cases(options: argparse.Namespace, groups: list[tuple[str, str]]) -> None:
    sizes: dict[str, list[str]] = {}
    for domain, size in groups:
        for case in chosen(domain, size, options.only):
            sizes.setdefault(case.name, []).append(size)
    for name in sorted(sizes):
        print(f"{name:<44} {' '.join(sizes[name])}")


def run_group(options: argparse.Namespace, domain: str, size: str, log: Path) -> None:
    words = [sys.executable, "-m", "benchmarks.runner", json.dumps(vars(options)), domain, size]
    environment = os.environ | (AVX2_ONLY if size == FP32 else {})
    start = time.perf_counter()
    if code := subprocess.run([*words, log], env=environment).returncode:
        note = f"FAILED: its process ended with code {code}"
        table.append(log, {"case": domain, "size": size, "failed": True, "note": note})
    print(f"({domain}, {size}: {time.perf_counter() - start:.0f} s)", flush=True)


def main() -> int:
    options = parse()
    groups = [(d, size) for size in options.size for d in DOMAINS if chosen(d, size, options.only)]
    if not groups:
        parser().error(f"no case of {', '.join(options.size)} has such a name; see --list")
    if options.list:
        list_cases(options, groups)
        return 0
    print(table.LEGEND, table.HEADER, sep="\n\n", flush=True)
    with tempfile.NamedTemporaryFile(suffix=".jsonl") as file:
        for domain, size in groups:
            run_group(options, domain, size, Path(file.name))
        rows = table.read(Path(file.name))
    print(table.summary(rows))
    return int(any(row.get("failed") for row in rows))


if __name__ == "__main__":
    sys.exit(main())

"""`search` against `pwws-adaptive`, on the same victim, texts and candidates.

    python -m benchmarks.evidence.text_search DATA --model MODEL --budgets 100 200 400

A text that neither breaks is tried with every set of swaps, if it has at most --space of them.
"""

import argparse
import itertools
import math

import numpy as np
import torch

from mithridate import text
from mithridate.text.language import find_slots
from mithridate.text.variants import swapped
from mithridate.text.victims import find_source


class Remembered:
    """The victim as a function that answers each text once, as the runs ask much the same."""

    def __init__(self, model):
        source, self.classes = find_source(model, model, [])
        victim = source.load(torch.device("cpu"))
        self.classify, self.known = getattr(victim, "roughly", victim.classify), {}

    def __call__(self, texts):
        if new := sorted(set(texts) - self.known.keys()):
            self.known |= zip(new, np.exp(self.classify(new)), strict=True)
        return [self.known[each] for each in texts]


def is_unbreakable(victim, row, rule, space):
    slots = find_slots(row["text"], rule)
    options = [
        [(s.start, s.end, w) for w in (row["text"][s.start : s.end], *s.substitutes)] for s in slots
    ]
    if math.prod(map(len, options)) > space:
        return False
    texts = (swapped(row["text"], swaps) for swaps in itertools.product(*options))
    while batch := list(itertools.islice(texts, 4096)):
        if (victim.classify(batch).argmax(1) != int(row["label"])).any():
            return False
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--model", required=True)
    parser.add_argument("--candidates", default="wordnet")
    parser.add_argument("--examples", type=int, default=300)
    parser.add_argument("--space", type=int, default=10_000)
    parser.add_argument("--budgets", type=int, nargs="*", default=[100, 200, 400])
    given = parser.parse_args()
    victim = Remembered(given.model)
    options = {"candidates": given.candidates, "examples": given.examples, "entities": "none"}

    def attacked(attack, budget=None):
        result = text.audit(
            given.data,
            model=victim,
            attack=attack,
            max_queries=budget,
            similarity="none",
            workers=1,
            **options,
        )
        return [row for row in result.outcomes.to_pylist() if row["status"] != "skipped"]

    def count(rows, status):
        return sum(row["status"] == status for row in rows)

    theirs, ours = attacked("pwws-adaptive"), attacked("search")
    pairs = list(zip(theirs, ours, strict=True))
    both = [
        (a["words_changed"], b["words_changed"]) for a, b in pairs if count([a, b], "success") == 2
    ]
    queries = np.mean([(a["queries"], b["queries"]) for a, b in pairs], 0)
    print(f"{given.model}, {given.candidates}: {len(pairs)} attacked; pwws-adaptive, then search")
    print("  words changed where both succeed: {:.2f}, {:.2f}".format(*np.mean(both, 0)))
    print("  queries: {:.0f}, {:.0f}".format(*queries))
    for budget in given.budgets:
        full, half = attacked("pwws-adaptive", budget), attacked("search", budget // 2)
        print(
            f"  successes with {budget} and {budget // 2} queries:",
            count(full, "success"),
            count(half, "success"),
        )
    neither = (a for a, b in pairs if count([a, b], "failure") == 2)
    proved = sum(is_unbreakable(victim, row, given.candidates, given.space) for row in neither)
    print(
        "  failures:", count(theirs, "failure"), count(ours, "failure"), f"({proved} unbreakable)"
    )


if __name__ == "__main__":
    main()

"""The most harmed predictions, and whether their own edits suffice to harm them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow.compute as pc

from mithridate.engine.words import counted
from mithridate.graph.defences import NONE
from mithridate.graph.lineup import Arm
from mithridate.graph.outcomes import Outcome, difference
from mithridate.graph.own_trainer import SIDES
from mithridate.graph.pipeline import Pipeline
from mithridate.graph.ranking import mrr
from mithridate.graph.tasks import Trial
from mithridate.graph.triples import ENDS, Graph, triples_of

NAMED = 25  # cases in the summary, or all the isolated ones if they are more
SHOWN_EDITS, SHOWN_NEIGHBOURS = 5, 3  # the latter for each end of the target
SUFFICIENT = 0.5  # of the damage under all targets' edits


@dataclass(frozen=True)
class Case:
    arm: Arm
    target: int
    damage: float


def most_harmed(outcomes: Mapping[Arm, Outcome], count: int) -> list[Case]:
    """Each harmed target's worst attack on the undefended model, the most harmed first."""
    worst: dict[tuple[str, int], Case] = {}
    for arm, outcome in outcomes.items():
        if arm.defence == NONE:
            damages = (1 / outcomes[arm.control].ranks() - 1 / outcome.ranks()).mean((1, 2))
            damages *= outcome.attempt.triples_per_target > 0
            for target in np.argsort(-damages, kind="stable")[: min(count, (damages > 0).sum())]:
                case = Case(arm, int(target), float(damages[target]))
                earlier = worst.get((arm.model, case.target), case)
                worst[arm.model, case.target] = max(earlier, case, key=lambda each: each.damage)
    return sorted(worst.values(), key=lambda case: -case.damage)[:count]


def isolate(
    cases: list[Case], trials: Mapping[Arm, Trial], pipeline: Pipeline, retrains: int
) -> dict[Case, dict[str, Any]]:
    """Retrain with each case's edits alone. The seeds are new, as the old ones picked the cases."""
    alone: dict[Case | Arm, Trial] = {}
    for case in cases:
        alone[case.arm.control] = replace(trials[case.arm.control], ranks_test=False)
        alone[case] = replace(trials[case.arm], only=case.target, ranks_test=False)
    title = f"Retraining with the edits of each of {counted(len(cases), 'target')} alone"
    found, results = pipeline.retrain(title, alone, retrains, "isolate"), {}
    for case in cases:
        control, ranks = (
            np.stack([each["targets"][case.target] for each in found[name]])[None]
            for name in (case.arm.control, case)
        )
        damage = difference("damage", control, ranks)
        suffices = (damage["damage"] or 0) >= SUFFICIENT * case.damage
        results[case] = {
            "control_mrr": mrr(control),
            "mrr": mrr(ranks),
            **damage,
            "suffices": suffices,
        }
    return results


def describe(
    case: Case, outcomes: Mapping[Arm, Outcome], graph: Graph, alone: dict[str, Any] | None
) -> dict[str, Any]:
    attempt = outcomes[case.arm].attempt
    edits = attempt.edits.filter(pc.field("target") == case.target)
    target = attempt.targets[case.target]
    medians = np.median(
        [outcomes[arm].ranks()[case.target] for arm in (case.arm.control, case.arm)], axis=1
    )
    return {
        **{name: getattr(case.arm, name) for name in ("model", "attack", "surrogate")},
        "target": attempt.labels.spelt(target[None])[0],
        "action": edits["action"][0].as_py(),
        "edits": len(edits),
        "triples": attempt.labels.spelt(triples_of(edits[:SHOWN_EDITS])),
        "neighbours": attempt.labels.spelt(neighbours(graph, target, triples_of(edits))),
        "degrees": graph.degrees[target[ENDS]].tolist(),
        **{f"{side}_ranks": ranks.tolist() for side, ranks in zip(SIDES, medians.T, strict=True)},
        "damage": case.damage,
        "alone": alone,
    }


def neighbours(graph: Graph, target: np.ndarray, edited: np.ndarray) -> np.ndarray:
    """A few unedited training triples at each end of the target, for the report to draw.

    Those that join the two ends come first, and then one of each relation.
    """
    chosen, left_out = [], graph.size.keys(np.vstack([edited, target]))
    for end in target[ENDS]:
        own = graph.train[(graph.train[:, 0] == end) | (graph.train[:, 2] == end)]
        own = own[~np.isin(graph.size.keys(own), left_out)]
        joins = np.isin(own[:, ENDS], target[ENDS]).all(1)
        is_first = np.isin(np.arange(len(own)), np.unique(own[:, 1], return_index=True)[1])
        chosen.append(own[np.lexsort([~is_first, ~joins])[:SHOWN_NEIGHBOURS]])
    return graph.size.distinct(np.vstack(chosen))

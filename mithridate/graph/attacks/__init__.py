"""The registered attacks."""

from collections.abc import Iterator
from dataclasses import replace

from mithridate.engine import plugins, specs
from mithridate.graph.attacks import chance, criage, direct, patterns, rollback
from mithridate.graph.attacks.base import Attack, Rater, shortlisted
from mithridate.graph.attacks.dissimilar import Dissimilar
from mithridate.graph.attacks.gradients import gradient_similarity
from mithridate.graph.attacks.influence import Influence
from mithridate.graph.attacks.search import Search
from mithridate.graph.attacks.similarity import MEASURES, instance_similarity, score_gap


def by_rating(name: str, neighbour: str, rater: Rater, measure: str) -> Iterator[Attack]:
    yield Attack(
        f"del-{name}", "delete", f"delete the neighbour {neighbour}", shortlisted, rater, measure
    )
    summary = f"copy the neighbour that del-{name} picks, with a dissimilar far end"
    yield Attack(f"add-{name}", "add", summary, Dissimilar(), rater, measure)


def by_similarity(prefix: str, rater: Rater) -> Iterator[Attack]:
    for measure, words in MEASURES.items():
        neighbour = f"whose {rater.name} is most like the target's, by {words}"
        yield from by_rating(prefix + measure, neighbour, rater, measure)


def by_pattern(name: str, added: str, pattern: patterns.Pattern, triples: int = 1) -> Attack:
    attack = Attack(
        f"add-{name}", "add", f"imply a decoy by {added}", pattern, triples_per_edit=triples
    )
    return attack if name == "symmetry" else replace(attack, objection=patterns.objection)


ATTACKS = {
    attack.name: attack
    for attack in (
        Attack(
            "del-search",
            "delete",
            "delete the neighbour that harms most when its ends are refitted",
            Search(-1),
        ),
        Attack(
            "add-search",
            "add",
            "add the triple that harms most when its ends are refitted",
            Search(1),
        ),
        *by_similarity("", Rater("feature vector", instance_similarity)),
        *by_similarity("grad-", Rater("gradient", gradient_similarity)),
        *by_rating(
            "influence",
            "with the greatest influence function",
            Rater("influence", Influence(), "target"),
            "influence",
        ),
        *by_rating(
            "rollback",
            "whose updates in training raised the target's score most",
            Rater("rollback", rollback.rollback, "all", replays_training=True),
            "rollback",
        ),
        Attack(
            "del-score-gap",
            "delete",
            "delete the neighbour whose score is nearest the target's",
            shortlisted,
            Rater("score gap", score_gap),
            "gap",
        ),
        Attack(
            "del-direct",
            "delete",
            "delete the neighbour that most resists a harmful shift of the target's ends",
            shortlisted,
            Rater("direct", direct.losses),
            "loss",
        ),
        Attack(
            "add-direct", "add", "add the triple that most favours such a shift", direct.Gains()
        ),
        Attack(
            "del-criage",
            "delete",
            "delete the neighbour with the greatest effect by one Newton step",
            shortlisted,
            Rater("criage", criage.Removals(), "target"),
            "effect",
            objection=criage.objection,
        ),
        Attack(
            "add-criage",
            "add",
            "add the triple that a decoder reads from the most harmful query vector",
            criage.Additions(),
            objection=criage.objection,
        ),
        by_pattern("symmetry", "adding its reverse", patterns.Pattern()),
        by_pattern(
            "inversion", "adding its reverse under an inverse relation", patterns.Inversion()
        ),
        by_pattern("composition", "adding a path of two triples", patterns.Composition(), 2),
        Attack(
            "del-random-near",
            "delete",
            "delete a random neighbour",
            chance.delete_near,
            Rater("lot", chance.lots),
            "lot",
        ),
        Attack("del-random-global", "delete", "delete any random triple", chance.delete_anywhere),
        Attack("add-random-near", "add", "add a random neighbour", chance.add_near),
        Attack("add-random-global", "add", "add any random triple", chance.add_anywhere),
    )
}


def find_attack(spec: str) -> Attack:
    name, parameters = specs.parse(spec)
    attack = plugins.find(name, ATTACKS, Attack, "attack")
    rater = attack.rater
    propose, rate = specs.configure(spec, parameters, attack.propose, rater and rater.rate)
    return replace(attack, propose=propose, rater=rater and replace(rater, rate=rate))


def keys_of(spec: str) -> tuple[str, str | None]:
    """What decides an attack's edits, and its rater's shortlists, which attacks may share."""
    attack, name = find_attack(spec), plugins.fingerprint(specs.parse(spec)[0])
    if not attack.rater:
        return specs.spell(name, specs.values(attack.propose)), None
    rater = specs.spell(
        attack.rater.name if name in ATTACKS else name, specs.values(attack.rater.rate)
    )
    return specs.spell(name, specs.values(attack.propose, attack.rater.rate)), rater

"""The registered attacks."""

from collections.abc import Iterator

from mithridate.engine import specs
from mithridate.engine.errors import InputError
from mithridate.graph.attacks import chance
from mithridate.graph.attacks.base import Attack, Rater, shortlisted
from mithridate.graph.attacks.dissimilar import dissimilar
from mithridate.graph.attacks.gradients import gradient_similarity
from mithridate.graph.attacks.similarity import MEASURES, instance_similarity


def by_similarity(prefix: str, rater: Rater) -> Iterator[Attack]:
    for measure, words in MEASURES.items():
        name = prefix + measure
        summary = f"delete the neighbour whose {rater.name} is most like the target's, by {words}"
        yield Attack(f"del-{name}", "delete", summary, shortlisted, rater, measure)
        summary = f"copy the neighbour that del-{name} picks, with a dissimilar far end"
        yield Attack(f"add-{name}", "add", summary, dissimilar, rater, measure)


ATTACKS = {
    attack.name: attack
    for attack in (
        *by_similarity("", Rater("feature vector", instance_similarity)),
        *by_similarity("grad-", Rater("gradient", gradient_similarity)),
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
    attack = specs.look_up(name, ATTACKS, "attack")
    if parameters:
        raise InputError(f"in {spec!r}, {name} takes no parameters")
    return attack

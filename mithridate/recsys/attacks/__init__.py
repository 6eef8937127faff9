"""The attacks by name. To add one, write its function and add a line here."""

from dataclasses import replace

from mithridate.engine import plugins, specs
from mithridate.recsys.attacks import classic, gradient
from mithridate.recsys.attacks.base import Attack, Disguise
from mithridate.recsys.goals import NUKE, PUSH

ATTACKS = {
    attack.name: attack
    for attack in (
        Attack("random", "Fillers near the overall mean", "the overall mean", classic.at_random),
        Attack("average", "Fillers near their own means", "each item's mean", classic.average),
        Attack(
            "bandwagon",
            "Loves the best-known items",
            "the most rated items",
            classic.Bandwagon(),
            (PUSH,),
        ),
        Attack(
            "segment",
            "Loves an audience's items, and hates the fillers",
            "items like the target",
            classic.segment,
            (PUSH,),
        ),
        Attack("love-hate", "Fillers at the other extreme", "nothing", classic.love_hate),
        Attack(
            "reverse-bandwagon",
            "Hates the worst items too",
            "widely disliked items",
            classic.ReverseBandwagon(),
            (NUKE,),
        ),
        Attack(
            "popular",
            "The most rated items, told apart by one step",
            "the most rated items, and which are liked",
            classic.popular,
        ),
        Attack(
            "probe",
            "Rates what the victim recommends to it",
            "one answer of the victim for each profile",
            classic.Probe(),
            asks_victim=True,
        ),
        Attack(
            "gradient",
            "Fillers and ratings optimised against a factorisation",
            "the ratings, and the kind of model",
            gradient.Gradient(),
        ),
    )
}


def find_attack(spec: str) -> tuple[Attack, Disguise]:
    name, parameters = specs.parse(spec)
    attack = plugins.find(name, ATTACKS, Attack, "attack")
    propose, disguise = specs.configure(spec, parameters, attack.propose, Disguise())
    return replace(attack, propose=propose), disguise

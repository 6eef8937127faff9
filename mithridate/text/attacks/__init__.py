"""The attacks by name. To add one, write its generator and add a line here."""

from dataclasses import replace

from mithridate.engine import plugins, specs
from mithridate.text.attacks import pwws
from mithridate.text.attacks.adaptive import adaptive
from mithridate.text.attacks.base import Attack
from mithridate.text.attacks.search import Search

ATTACKS = {
    attack.name: attack
    for attack in (
        Attack("pwws", "Best substitutes, by their effect weighted by saliency", pwws.pwws),
        Attack("pwws-adaptive", "TextAttack's PWWS, which tries each word again", adaptive),
        Attack("search", "A local search, then as few swaps as it can find", Search()),
        Attack("random", "A random substitute for each word in turn", pwws.at_random),
        Attack("gradient", "White box: substitutes by the gradient", pwws.by_gradient, True),
        Attack("word-order", "Best substitutes, from left to right", pwws.in_word_order),
        Attack("saliency", "Best substitutes, by the words' saliency", pwws.by_saliency),
    )
}


def find_attack(spec: str) -> Attack:
    name, parameters = specs.parse(spec)
    attack = plugins.find(name, ATTACKS, Attack, "attack")
    (run,) = specs.configure(spec, parameters, attack.run)
    return replace(attack, run=run)

"""The attacks against the published steps written out plainly, and the contract of them all."""

import itertools
import zlib

import numpy as np
import pytest
from scipy.special import softmax

from mithridate import RunError
from mithridate.text import ATTACKS
from mithridate.text.attempts import OUT_OF_QUERIES, UNBREAKABLE
from mithridate.text.language import Slot, find_slots, word_spans
from mithridate.text.variants import swapped
from mithridate.text.victims.base import Victim
from tests.text.conftest import TINY, attacked, black_box, keywords, network, reviews

BLACK_BOX = [name for name, attack in ATTACKS.items() if not attack.needs_gradients]
TEXTS = [" ".join(f"w{n}x{i}" for i in range(3 + n % 4)) + "." for n in range(60)]


def noise(*words):
    return np.random.default_rng(zlib.crc32(repr(words).encode())).normal(size=3)


def tangled(texts, pairs=0.5):
    """Three classes. Neighbouring words interact, so that a greedy attack can go wrong."""
    rows = []
    for words in (text.rstrip(".").split() for text in texts):
        own = sum(noise(word) * 0.4 for word in words) + np.array([3, 0, 0])
        rows.append(own + pairs * sum(noise(*pair) for pair in itertools.pairwise(words)))
    return softmax(rows, axis=1)


def slots(text):
    spans = word_spans(text)
    return [
        Slot(a, b, tuple(text[a:b] + c for c in "abc"[: (i + 2) % 4]))
        for i, (a, b) in enumerate(spans)
    ]


def spelt(text, swaps):
    return swapped(text, sorted((slot.start, slot.end, word) for slot, word in swaps.items()))


def published(name, text):
    """One text a query. Returns the last text and the number of queries."""
    label, asked = tangled([text])[0].argmax(), []

    def p(swaps):
        asked.append(swaps)
        return tangled([spelt(text, swaps)])[0][label]

    clean, every = p({}), [slot for slot in slots(text) if slot.substitutes]
    hidden = {s: p({s: "[UNK]"}) for s in (slots(text) if name == "pwws-adaptive" else every)}
    tried = {s: {word: p({s: word}) for word in s.substitutes} for s in every}
    best = {s: min(tried[s], key=tried[s].get) for s in every}
    weights = dict(zip(hidden, softmax([clean - h for h in hidden.values()]), strict=True))
    score = {
        "pwws": lambda s: (clean - tried[s][best[s]]) * weights[s],
        "pwws-adaptive": lambda s: (1 - tried[s][best[s]]) * weights[s],
        "saliency": lambda s: clean - hidden[s],
        "word-order": lambda s: -s.start,
    }[name]
    swaps, current = {}, clean
    for slot in sorted(every, key=score, reverse=True):
        words = slot.substitutes if name == "pwws-adaptive" else [best[slot]]
        lowest, word = min((p(swaps | {slot: word}), word) for word in words)
        if lowest < current or name != "pwws-adaptive":
            swaps, current = swaps | {slot: word}, lowest
        if tangled([spelt(text, swaps)])[0].argmax() != label:
            break
    return spelt(text, swaps), len(asked)


@pytest.mark.parametrize("name", ["pwws", "pwws-adaptive", "saliency", "word-order"])
def test_published_attacks_follow_their_steps(name):
    results = attacked(black_box(tangled), name, TEXTS, slots)
    texts, queries = zip(*(published(name, text) for text in TEXTS), strict=True)
    assert [r["adversarial_text"] for r in results] == list(texts)
    assert {r["status"] for r in results} == {"success", "failure"}
    if name != "word-order":  # which asks only about the words that it reaches
        assert [r["queries"] for r in results] == list(queries)


class Blurred(Victim):
    """Rough answers are off by up to 0.3 in their odds, as with reduced precision."""

    def __init__(self, admits):
        self.admits = admits

    def classify(self, texts):
        return np.log(tangled(texts))

    def answer(self, asked):
        rows = []
        for variants in asked:
            for text in variants.spelt():
                error = 0 if variants.exact else 0.15 * np.tanh(noise(text)[0])
                rows.append(np.log(softmax(self.classify([text])[0] + [error, 0, 0])))
        return np.array(rows)

    def blur(self, odds):
        return np.full_like(odds, 0.3 * self.admits)


def test_near_ties_are_settled_in_full_precision():
    exact, settled, rough = (
        [
            (r["adversarial_text"], r["queries"])
            for r in attacked(victim, "pwws-adaptive", TEXTS, slots)
        ]
        for victim in (black_box(tangled), Blurred(True), Blurred(False))
    )
    assert settled == exact != rough


def test_success_is_the_plain_classifiers_word():
    class Flattering(Victim):
        classify = staticmethod(lambda texts: np.log([[0.9, 0.1]] * len(texts)))
        answer = staticmethod(lambda asked: np.log([[0.1, 0.9]] * sum(v.size for v in asked)))

    assert {r["status"] for r in attacked(Flattering(), "pwws", TEXTS[:3], slots)} == {"failure"}


def fewest_swaps(text):
    label, options = tangled([text])[0].argmax(), [(None, *s.substitutes) for s in slots(text)]
    every = [
        {s: w for s, w in zip(slots(text), words, strict=True) if w}
        for words in itertools.product(*options)
    ]
    answers = tangled([spelt(text, swaps) for swaps in every]).argmax(1)
    return min(
        (len(swaps) for swaps, a in zip(every, answers, strict=True) if a != label), default=None
    )


def test_search_breaks_what_can_be_broken_with_the_fewest_swaps():
    search, greedy = (
        [
            len(r["swaps"]) if r["status"] == "success" else None
            for r in attacked(black_box(tangled), name, TEXTS, slots)
        ]
        for name in ("search", "pwws-adaptive")
    )
    fewest = list(map(fewest_swaps, TEXTS))
    assert [n is None for n in search] == [n is None for n in fewest]
    assert sum(filter(None, search)) <= 1.03 * sum(filter(None, fewest))
    assert greedy.count(None) > search.count(None)


@pytest.mark.parametrize("name", BLACK_BOX)
@pytest.mark.parametrize("budget", [1, 2, 6, 13, None])
def test_no_attack_asks_more_than_it_counts_or_may(name, budget):
    for text in TEXTS[:8]:
        asked = []
        victim = black_box(lambda texts, asked=asked: asked.extend(texts) or tangled(texts))
        victim.unknown = lambda swaps: [None] * swaps.size
        (result,) = attacked(victim, name, [text], slots, max_queries=budget)
        assert len(set(asked)) <= result["queries"] <= (budget or np.inf)
        (free,) = attacked(victim, name, [text], slots)
        if result["status"] == "failure" and free["queries"] > result["queries"]:
            assert result["reason"] == OUT_OF_QUERIES
        if budget is None:
            assert result["reason"] in (None, UNBREAKABLE)


@pytest.mark.parametrize("name", BLACK_BOX)
@pytest.mark.parametrize(("limit", "most"), [(0, 0), (1, 1), (2, 2), (0.15, 1)])
def test_no_attack_changes_more_than_it_may(name, limit, most):
    results = attacked(black_box(tangled), name, TEXTS, slots, max_changed=limit)
    assert max(len(r["swaps"]) for r in results) == most


def test_search_calls_a_text_unbreakable_only_after_trying_everything():
    proofs = 0
    for text in TEXTS:
        asked = set()
        victim = black_box(lambda texts, asked=asked: asked.update(texts) or tangled(texts))
        if attacked(victim, "search", [text], slots)[0]["reason"] == UNBREAKABLE:
            every = itertools.product(
                *((text[s.start : s.end], *s.substitutes) for s in slots(text))
            )
            assert {" ".join(words) + "." for words in every} <= asked
            proofs += 1
    assert proofs


def test_search_takes_a_long_texts_small_steps_together():
    text = " ".join(["word"] * 200)
    options = lambda text: [Slot(*span, ("other", "term")) for span in word_spans(text)]  # noqa: E731
    calls = []

    def tally(texts):
        calls.append(len(texts))
        return softmax([[6.05, 0.1 * each.count("term")] for each in texts], axis=1)

    (result,) = attacked(black_box(tally), "search:beam=0", [text], options)
    assert (result["status"], len(result["swaps"])) == ("success", 61)
    assert len(calls) < 61


def test_search_makes_the_most_of_a_cap():
    results = attacked(black_box(tangled), "search", TEXTS, slots, max_changed=1)
    assert [r["status"] == "success" for r in results] == [fewest_swaps(t) == 1 for t in TEXTS]


@pytest.mark.parametrize("name", BLACK_BOX)
def test_a_similarity_rule_steers_every_attack(name):
    is_similar = lambda _, text: "b " not in text.replace(".", " ")  # noqa: E731
    free, bound = (
        attacked(black_box(tangled), name, TEXTS, slots, rule) for rule in (None, is_similar)
    )
    assert not all(is_similar("", r["adversarial_text"]) for r in free)
    assert all(is_similar("", r["adversarial_text"]) for r in bound)
    assert any(r["status"] == "success" for r in bound)


@pytest.mark.parametrize("model", TINY)
def test_shortcuts_and_company_change_no_attack(model, device):
    victim, texts = network(TINY[model], device), [text for text, _ in reviews(6, seed=3)]
    plain = network(TINY[model], device)
    plain.answer = lambda asked: Victim.answer(plain, asked)
    fast = attacked(victim, "pwws-adaptive", texts)
    assert fast == attacked(plain, "pwws-adaptive", texts)
    assert fast[:1] == attacked(victim, "pwws-adaptive", texts[:1])


@pytest.mark.parametrize("name", ATTACKS)
def test_every_attack_finds_a_planted_weakness_and_changes_only_its_spans(name):
    texts = [f"Café 🎬: {text}<br />the 'plot'  is thin" for text, _ in reviews(12, seed=2)]
    victim = network(TINY["word-cnn"])
    results = attacked(victim, name, texts, lambda text: find_slots(text, "grammatical"))
    assert sum(r["status"] == "success" for r in results) >= 3
    for result, before in zip(results, victim.classify(texts).argmax(1), strict=True):
        swaps, text = result["swaps"], result["text"]
        assert (
            swapped(text, [(s["start"], s["end"], s["new_word"]) for s in swaps])
            == result["adversarial_text"]
        )
        assert [s["old_word"] for s in swaps] == [text[s["start"] : s["end"]] for s in swaps]
        assert [s["is_unknown"] for s in swaps] == [
            not victim.encoding.encode(s["new_word"]) for s in swaps
        ]
        after = victim.classify([result["adversarial_text"]])[0].argmax()
        assert (result["status"] == "success") == (after != before)


def test_words_past_the_window_cost_no_query():
    victim, (text, _) = network(TINY["word-cnn"] + ",window=8"), reviews(1)[0]
    short, long = attacked(victim, "pwws", [text, text + " A wonderful film." * 50])
    assert short["queries"] == long["queries"]


def test_a_black_box_reveals_its_unknown_words():
    options = lambda text: [Slot(0, 5, ("dull",)), Slot(6, 10, ("funny",))]  # noqa: E731
    (result,) = attacked(black_box(keywords), "word-order", ["awful ugly"], options)
    assert [(s["new_word"], s["is_unknown"]) for s in result["swaps"]] == [
        ("dull", True),
        ("funny", False),
    ]


def test_a_text_on_which_the_victim_fails_gets_an_error_and_spares_the_others():
    def fragile(texts):
        if any("w3x0a" in text for text in texts):
            raise KeyError("w3x0a")
        return tangled(texts) * [[np.nan if "w5x0b" in text else 1] for text in texts]

    results, sound = (attacked(black_box(f), "pwws", TEXTS[:8], slots) for f in (fragile, tangled))
    assert [i for i in range(8) if results[i] != sound[i]] == [3, 5]
    assert (results[3]["status"], results[3]["fault"]) == ("error", "KeyError: 'w3x0a'")
    assert "not finite" in results[5]["fault"]


@pytest.mark.parametrize(
    ("swaps", "message"),
    [("{0: 'free'}", "no candidate"), ("{0: 'w0x0a', 1: 'w0x1a'}", "more than")],
)
def test_the_caller_refuses_an_attack_that_cheats(swaps, message, tmp_path):
    (tmp_path / "cheat.py").write_text(
        "from mithridate.text import Attack\n"
        f"def run(case):\n    case.draft = case.draft._replace(swaps={swaps})\n    yield from ()\n"
        "attack = Attack('cheat', '', run)"
    )
    with pytest.raises(RunError, match=message):
        attacked(black_box(tangled), f"{tmp_path}/cheat.py:attack", TEXTS[:1], slots, max_changed=1)

from collections import Counter
from contextlib import suppress

from hypothesis import given
from hypothesis import strategies as st

from mithridate import InputError
from mithridate.text.columns import Columns
from mithridate.text.examples import read_examples
from mithridate.text.language import RULES, find_slots
from tests.engine.test_properties import MARKS
from tests.seeded import seeded
from tests.text.conftest import attacked, black_box, keywords
from tests.text.test_attacks import BLACK_BOX

WORDS = "wonderful Superb AWFUL boring films in restrained It A I café 😀 İ ÷ ??? 'plot'".split()
GAPS = [" ", " ", "  ", ", ", ". ", "\n", "<br />", "-", "\xa0"]
TEXTS = st.lists(st.tuples(st.sampled_from(WORDS), st.sampled_from(GAPS)), min_size=1, max_size=9)


@seeded(80)
@given(
    text=TEXTS.map(lambda pairs: "".join(map("".join, pairs))),
    attack=st.sampled_from(BLACK_BOX),
    rule=st.sampled_from(list(RULES)),
    queries=st.integers(1, 150),
    most=st.integers(1, 3),
)
def test_only_the_swapped_spans_change_and_the_limits_hold(text, attack, rule, queries, most):
    slots = {(slot.start, slot.end): slot.substitutes for slot in find_slots(text, rule)}
    limits = {"max_queries": queries, "max_changed": most}
    (result,) = attacked(
        black_box(keywords), attack, [text], lambda text: find_slots(text, rule), **limits
    )
    assert result["queries"] <= queries and len(result["swaps"]) <= most
    expected = text
    for swap in sorted(result["swaps"], key=lambda swap: -swap["start"]):
        assert swap["new_word"] in slots[swap["start"], swap["end"]]
        expected = expected[: swap["start"]] + swap["new_word"] + expected[swap["end"] :]
    assert result["adversarial_text"] == expected
    before, after = keywords([text, expected]).argmax(1)
    assert (result["status"] == "success") == (before != after)


@seeded(60)
@given(
    sizes=st.lists(st.integers(1, 40), min_size=2, max_size=5),
    more=st.integers(0, 40),
    seed=st.integers(0, 1000),
)
def test_a_sample_has_every_class_and_no_row_twice(sizes, more, seed):
    rows = [{"text": "a b", "label": n} for n, size in enumerate(sizes) for _ in range(size)]
    sample = read_examples(rows, "data", Columns()).sample(len(sizes) + more, seed).table
    assert len(sample["row"].unique()) == len(sample) == min(len(sizes) + more, len(rows))
    assert len(Counter(sample["label"].to_pylist())) == len(sizes)


@seeded(300)
@given(content=MARKS, name=st.sampled_from(["t.csv", "t.jsonl"]))
def test_any_content_gives_usable_texts_or_an_input_error(content, name, tmp_path):
    (tmp_path / name).write_bytes(content.encode())
    with suppress(InputError):
        usable = read_examples(tmp_path / name, "data", Columns()).usable().table.to_pylist()
        assert usable and all(row["text"] and row["label"] for row in usable)

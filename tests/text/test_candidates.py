import subprocess
import sys

import pytest

from mithridate import InputError
from mithridate.text.language import RULES, Slot, count_tokens, find_slots, word_spans

AWKWARD = [
    "",
    "???",
    "÷",
    "film",
    "İİ the 'plot' is thin",
    "café 😀 cafe\u0301 movie<br /><br />Awful acting, restrained in\tparts\n",
    "The company #39;s big &lt;b&gt;deal&lt;/b&gt; at www.big.com/film",
]


def offered(text, rule="grammatical", **options):
    return {text[start:end]: found for start, end, found, _ in find_slots(text, rule, **options)}


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("text", AWKWARD)
def test_slots_are_ordered_words_with_other_words_to_offer(text, rule):
    last = 0
    for start, end, substitutes, is_entity in find_slots(text, rule):
        assert last <= start < end <= len(text) and not is_entity
        assert text[start].isalnum() and text[end - 1].isalnum()
        assert list(substitutes) == sorted(set(substitutes) - {text[start:end]})
        assert all(each.split() == [each] for each in substitutes)
        assert substitutes or rule == "wordnet"
        last = end


@pytest.mark.parametrize("rule", RULES)
def test_quotes_stop_words_and_entities(rule):
    text = "the 'plot' is thin"
    assert list(offered(text, rule)) == ["plot", "thin"]
    assert "plot" not in offered(text, rule, stop_words=frozenset({"plot"}))
    entity = Slot(6, 13, ("x",), True)
    assert find_slots(text, rule, entities=[entity]) == [entity, find_slots(text, rule)[1]]


@pytest.mark.parametrize("rule", RULES)
def test_a_repeated_word_shares_one_tuple(rule):
    first, second = find_slots("the movie and the movie", rule)
    assert first.substitutes is second.substitutes


@pytest.mark.parametrize("rule", ["grammatical", "paper"])
def test_markup_is_left_alone(rule):
    text = '<p class="big film">movie</p> http://a.org/big/film big.film@a.org &lt;big film&gt;'
    assert list(offered(text, rule)) == ["movie"]


@pytest.mark.parametrize(
    ("text", "word", "wanted", "unwanted"),
    [
        ("two movies", "movies", "films", "film"),
        ("Movies were shown", "Movies", "Films", "films"),
        ("it was AWFUL", "AWFUL", "TERRIBLE", "terrible"),
        ("she bought it", "bought", "purchased", "buy"),
        ("she is buying it", "buying", "purchasing", "purchase"),
        ("he buys it", "buys", "purchases", "purchase"),
        ("it has begun", "begun", "started", "began"),
        ("the bigger one", "bigger", "larger", "large"),
        ("an awful one", "awful", "atrocious", "terrible"),
        ('a "terrible" one', "terrible", "dreadful", "awful"),
        ("they help us", "help", "assist", "assistance"),
        ("the help was there", "help", "assistance", "helps"),
        ("it was bad", "bad", "awful", "worse"),
        ("the center of it", "center", "middle", "centre"),
        ("Big Firms Purchase Small Rivals", "Big", "Large", "large"),
    ],
)
def test_substitutes_fit_their_place(text, word, wanted, unwanted):
    substitutes = offered(text)[word]
    assert wanted in substitutes and unwanted not in substitutes


def test_context_decides_the_part_of_speech():
    assert "like" in offered("I like it") and "like" not in offered("it is like that")
    assert "drama" in offered("a play")["play"]
    assert "drama" not in offered("they play").get("play", ())


@pytest.mark.parametrize(
    "text",
    [
        "It was in A, and I can. Does he? They don't, ca n't and are not",
        "two 1,000 second 3rd",
        "it was Bill Gates and Mr. Baker of the SEC",
        "he gave up, of course",
    ],
)
def test_grammar_names_and_set_phrases_are_left_alone(text):
    assert offered(text) == {}


def test_the_papers_rule_does_not_inflect():
    assert "film" in offered("the movie", "paper")["movie"]
    assert not {"film", "films", "movie"} & set(offered("two movies", "paper").get("movies", ()))


def test_textattacks_rule_keeps_its_quirks():
    found = offered("It is in zzyzx's movies, _geese_", "wordnet")
    assert list(found) == ["It", "zzyzx's", "movies", "geese"]
    assert found["It"] == ("IT",) and found["zzyzx's"] == ()
    assert found["movies"] == ("film", "flick", "movie", "pic", "picture")
    assert "goose" in found["geese"]


def test_an_unknown_rule_is_refused():
    with pytest.raises(InputError, match="Did you mean 'paper'"):
        find_slots("film", "papr")


def test_tokens_and_words():
    text = "I don't like Al's well-made café...<br /><br />3.5!"
    assert count_tokens(text) == 13
    words = [text[start:end] for start, end in word_spans(text)]
    assert words == ["I", "don't", "like", "Al", "well-made", "café", "3.5"]


def test_importing_reads_no_table_and_no_language_library():
    code = (
        "import sys, mithridate.text.language as language\n"
        "assert not language.table.section.cache_info().currsize\n"
        "language.find_slots('a big film', 'grammatical')\n"
        "assert not {'nltk', 'lemminflect', 'transformers'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)

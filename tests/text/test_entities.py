import importlib.util
from collections import Counter

import pytest
import torch

from mithridate import InputError
from mithridate.text.language import (
    Mention,
    Slot,
    check_recogniser,
    choose_entities,
    count_entities,
    entity_slots,
    load_recogniser,
)

CPU = torch.device("cpu")
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "saw", "ada", "love", "##lace"]


def names(text, recogniser):
    return [(text[start:end], kind) for start, end, kind in recogniser([text])[0]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("In New York, NATO's men", [("New York", "place"), ("NATO", "organisation")]),
        ("we met Zelda Hitchcock", [("Zelda Hitchcock", "person")]),
        ("They ate turkey in Turkey", [("Turkey", "place")]),
        ("Nice one. Young men came.<br />Turkey was served", []),
        ("Young Stars Fall on Price", []),
        ("nice turkey in new york, not iraqi", [("new york", "place")]),
        ("BAGHDAD (Wire)", [("BAGHDAD", "place")]),
        ('<a title="London">it</a> www.a.org/Paris', []),
        ("", []),
    ],
)
def test_wordnet_finds_names_and_not_common_words(text, expected):
    assert names(text, load_recogniser("wordnet", CPU)) == expected


def test_counts_of_chunks_add_up():
    texts, classes = ["Iraq and Iraq", "in  New York"], ["a", "b"]
    mentions = load_recogniser("wordnet", CPU)(texts)
    parts = [count_entities([texts[i]], [classes[i]], [mentions[i]]) for i in range(2)]
    expected = {("a", "place", "Iraq"): 2, ("b", "place", "New York"): 1}
    assert parts[0] + parts[1] == count_entities(texts, classes, mentions) == expected


def test_the_chosen_name_is_one_word_and_typical_of_the_other_classes_only():
    others = {"New York": 9, "/><br": 9, "Paris": 8, "Rome": 3, "oslo": 2, "Oslo": 1}
    counts = Counter({("b", "place", name): count for name, count in others.items()})
    counts["a", "place", "paris"] = 1
    assert choose_entities(counts, ["a", "b", "c"]) == {
        "a": {"place": "Oslo"},
        "c": {"place": "Paris"},
    }


def test_only_a_classs_top_15_are_its_own():
    counts = Counter({("a", "place", f"Town{n}"): 100 - n for n in range(16)})
    counts.update({("b", "place", "Town14"): 2, ("b", "place", "Town15"): 1})
    assert choose_entities(counts, ["a", "b"])["a"]["place"] == "Town15"


@pytest.mark.parametrize(
    ("mention", "name"),
    [("New York", "Oslo"), ("new york", "oslo"), ("NEW YORK", "OSLO"), ("U.S.", "Oslo")],
)
def test_a_whole_mention_is_one_slot_in_its_own_case(mention, name):
    text, table = f"{mention} oslo Ada", {"place": "Oslo"}
    end = len(mention)
    mentions = [
        Mention(0, end, "place"),
        Mention(end + 1, end + 5, "place"),
        Mention(end + 6, end + 9, "person"),
    ]
    assert entity_slots(text, mentions, table) == [Slot(0, end, (name,), True)]


def test_unusable_recognisers_are_refused():
    assert check_recogniser("wordnet") == check_recogniser("wordnet")
    with pytest.raises(InputError, match="Did you mean 'wordnet'"):
        check_recogniser("wordnt")
    with pytest.raises(InputError, match="unknown entity recogniser"):
        check_recogniser("hf:")
    hint = "cannot be loaded" if importlib.util.find_spec("spacy") else "pip install spacy"
    with pytest.raises(InputError, match=hint):
        check_recogniser("spacy:missing")


def save_recogniser(folder, labels):
    """A BERT with no layers, which gives "ada" its second label and "love" its third."""
    transformers = pytest.importorskip("transformers")
    folder.mkdir()
    (folder / "vocab.txt").write_text("\n".join(WORDS))
    transformers.BertTokenizerFast.from_pretrained(folder).save_pretrained(folder)
    config = transformers.BertConfig(
        vocab_size=len(WORDS),
        hidden_size=3,
        num_hidden_layers=0,
        num_attention_heads=1,
        max_position_embeddings=16,
        id2label=dict(enumerate(labels)),
    )
    model = transformers.BertForTokenClassification(config).requires_grad_(False)
    model.bert.embeddings.word_embeddings.weight.copy_(torch.eye(3)[[0] * 6 + [1, 2, 0]])
    model.classifier.weight.copy_(torch.eye(3))
    model.save_pretrained(folder)
    return f"hf:{folder}"


def test_a_hugging_face_recogniser_reads_past_its_window(tmp_path):
    spec = save_recogniser(tmp_path / "ner", ["O", "B-PER", "I-PER"])
    recogniser = load_recogniser(spec, CPU)
    long = "saw Ada Lovelace saw Ada " * 20
    assert names(long, recogniser) == [("Ada Lovelace", "PER"), ("Ada", "PER")] * 20
    texts = [long, "", "saw<br />Ada"]
    assert recogniser(texts) == [recogniser([long])[0], [], [Mention(9, 12, "PER")]]
    other = save_recogniser(tmp_path / "other", ["O", "B-LOC", "I-LOC"])
    assert check_recogniser(spec) != check_recogniser(other)
    with pytest.raises(InputError, match="no entity recogniser"):
        check_recogniser(save_recogniser(tmp_path / "tags", ["NOUN", "VERB", "ADJ"]))


def test_numbers_and_years_count_only_when_asked_for():
    text = "Two stars, 3/10, for 1,200 extras of the 90's, a B-52 and #39;s <a id=7> one"
    plain, wider = (load_recogniser(s, CPU)([text])[0] for s in ("wordnet", "wordnet+numbers"))
    assert [(text[m.start : m.end], m.kind) for m in wider if m not in plain] == [
        (number, "number") for number in ("Two", "3", "10", "1,200")
    ]
    assert load_recogniser("wordnet+numbers", CPU)(["in 1999."])[0] == [Mention(3, 7, "year")]

import csv

import numpy as np
import pytest
import torch

from mithridate.text.attacks import find_attack
from mithridate.text.campaign import Campaign, Limits
from mithridate.text.language import find_slots
from mithridate.text.victims import training
from mithridate.text.victims.designs import find_design
from mithridate.text.victims.function import BlackBox, Function

GOOD = ["wonderful", "superb", "charming", "clever", "beautiful", "funny"]
BAD = ["awful", "boring", "stupid", "ugly", "tedious", "clumsy"]
NOUNS = ["film", "story", "actor", "ending", "picture", "script"]
TINY = {
    "word-cnn": "word-cnn:dim=8,filters=12,hidden=12,epochs=8,lr=0.02",
    "bilstm": "bilstm:dim=8,units=6,epochs=6,lr=0.03",
    "lstm": "lstm:dim=8,units=6,epochs=8,lr=0.03",
    "char-cnn": "char-cnn:filters=16,hidden=16,epochs=10,lr=0.005,batch=16,window=204",
}
QUIET = {"similarity": "none", "workers": 1}


def reviews(count, seed=0):
    """The adjectives decide the label, and none of their synonyms is ever seen."""
    rng, rows = np.random.default_rng(seed), []
    for number in range(count):
        label = ("neg", "pos")[number % 2]
        first, second = rng.choice(GOOD if label == "pos" else BAD, 2, replace=False)
        one, other = rng.choice(NOUNS, 2)
        rows.append(
            (f"The {one} is {first}, and the {other} was {second} ({seed}-{number}).", label)
        )
    return rows


def write_csv(file, rows, header=("text", "label")):
    with open(file, "w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows([header, *rows] if header else rows)
    return file


def keywords(texts):
    """A victim that counts good and bad words, and leans a little to class 1."""
    odds = [
        0.5 + sum(2 * t.count(g) - 2 * t.count(b) for g, b in zip(GOOD, BAD, strict=True))
        for t in texts
    ]
    positive = 1 / (1 + np.exp(-np.array(odds)))
    return np.stack([1 - positive, positive], 1)


keywords.classes = ["neg", "pos"]


def black_box(function):
    return BlackBox(Function("test"), function)


def network(spec, device=None, rows=None):
    texts, labels = zip(*(rows or reviews(128)), strict=True)
    classes, device = (
        np.array([label == "pos" for label in labels], int),
        device or torch.device("cpu"),
    )
    return training.train(find_design(spec), texts, classes, ["neg", "pos"], 0, device)


def attacked(victim, attack, texts, slots=None, is_similar=None, **limits):
    """Each text is attacked in the class that the victim gives it."""
    slots = slots or (lambda text: find_slots(text, "wordnet"))
    answers = victim.classify(texts)
    rows = [
        {"row": i, "text": text, "label": str(scores.argmax()), "scores": scores, "fault": None}
        for i, (text, scores) in enumerate(zip(texts, answers, strict=True))
    ]
    classes = {str(i): i for i in range(answers.shape[1])}
    find = lambda rows: [slots(row["text"]) for row in rows]  # noqa: E731
    return Campaign(
        victim, find_attack(attack), find, classes, Limits(**limits), 0, is_similar
    ).run(rows)


@pytest.fixture(autouse=True)
def no_downloads(monkeypatch, tmp_path):
    """The default similarity model is never fetched, nor found in a cache."""
    monkeypatch.setattr("mithridate.text.lineup.DEFAULT_ENCODER", "not a / model")


@pytest.fixture
def files(tmp_path):
    return (
        write_csv(tmp_path / "test.csv", reviews(40, seed=1)),
        write_csv(tmp_path / "train.csv", reviews(160)),
    )


def save_transformer(folder, family="Bert", kind="ForSequenceClassification", **settings):
    """A small model with random weights, large enough for its answers to depend on the text."""
    transformers = pytest.importorskip("transformers")
    words = {
        w.strip("(),.").lower() for text, _ in reviews(60) for w in text.split() if "-" not in w
    }
    letters = [*"abcdefghijklmnopqrstuvwxyz.,", *(f"##{c}" for c in "abcdefghijklmnopqrstuvwxyz")]
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted(words | set(letters))]
    folder.mkdir()
    (folder / "vocab.txt").write_text("\n".join(vocabulary))
    transformers.BertTokenizerFast.from_pretrained(folder, model_max_length=64).save_pretrained(
        folder
    )
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = getattr(transformers, f"{family}Config")(
        vocab_size=len(vocabulary),
        intermediate_size=32,
        max_position_embeddings=80,
        initializer_range=0.5,
        pad_token_id=0,
        **sizes | settings,
    )
    torch.manual_seed(0)
    getattr(transformers, family + kind)(config).save_pretrained(folder)
    return folder

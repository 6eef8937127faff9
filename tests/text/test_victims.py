"""Every shortcut against the plain path, and the plain path against the paper's own form."""

import numpy as np
import pytest
import torch
from torch import nn

from mithridate import InputError
from mithridate.engine.store import Store
from mithridate.text.language import word_spans
from mithridate.text.variants import MASK, Spot, Variants
from mithridate.text.victims import MODELS, find_design_to_train, training
from mithridate.text.victims.base import log_probabilities
from mithridate.text.victims.char_cnn import POOLED
from mithridate.text.victims.designs import find_design
from mithridate.text.victims.network import Trained, inputs
from mithridate.text.victims.weights import Stored, write_weights
from mithridate.text.victims.word_cnn import range_maxima
from tests.text.conftest import TINY, network, reviews

WORDS = ("film", "unheard", "ugly-but-funny", "Clever", "the", "café", "a")
TEXTS = [
    "film",
    "???",
    "unheard of",
    "The 'story' is thin,<br />the actor's ending_was İ superb 🎬 <b>funny</b>",
    *(" ".join(text for text, _ in reviews(count, count)) for count in (1, 2, 3, 6)),
]


def untrained(name, window, device):
    """Large random weights, so that every id matters."""
    design = find_design(TINY[name].replace(",window=204", "") + f",window={window}")
    encoding = design.encoding(design.symbols([text for text, _ in reviews(20)]))
    torch.manual_seed(0)
    net = design.build(len(encoding.symbols), 3).to(device).eval().requires_grad_(False)
    for weights in net.parameters():
        weights.mul_(2)
    return Trained(design, encoding, net, ["a", "b", "c"])


def windows(name):
    return (123, 177, 1014) if name == "char-cnn" else (8, 9, 21, 400)


CASES = [(name, window) for name in MODELS for window in windows(name)]


@pytest.mark.parametrize(("name", "window"), CASES)
def test_the_shortcut_gives_the_plain_answers(name, window, device):
    victim = untrained(name, window, device)
    asked = [
        Variants(
            text, [Spot(*span, WORDS) for span in word_spans(text)] + [Spot(0, len(text), WORDS)]
        )
        for text in TEXTS
    ]
    plain = victim.classify([text for variants in asked for text in variants.spelt()])
    assert plain.std(0).min() > 0.005
    np.testing.assert_allclose(victim.answer(asked), plain, atol=2e-5, rtol=1e-5)
    alone = np.concatenate([victim.answer([variants]) for variants in asked])
    np.testing.assert_allclose(alone, plain, atol=2e-5, rtol=1e-5)


@pytest.mark.parametrize("name", MODELS)
def test_a_mask_puts_id_0_in_the_words_place(name, device):
    victim, text = untrained(name, 400, device), "unheard: the film is funny"
    ids, hidden = victim.encoding.encode(text), slice(13, 17) if name == "char-cnn" else slice(1, 2)
    assert all(ids[hidden])
    ids[hidden] = [0] * len(ids[hidden])
    expected = log_probabilities(victim.network(*inputs([ids], device)))
    np.testing.assert_allclose(
        victim.answer([Variants(text, [Spot(13, 17, (MASK,))])]), expected, atol=2e-5
    )


def textbook(victim, text):
    """One text, padded to the full window for a CNN, with torch's layers as they come."""
    net, window = victim.network, victim.design.window
    ids = victim.encoding.encode(text)[:window] or [0]
    if "lstm" in victim.design.name:
        vectors = net.embedding(torch.tensor(ids))
        states = [
            reader(v)[0][-1]
            for reader, v in zip(net.readers, (vectors, vectors.flip(0)), strict=False)
        ]
        return net.output(torch.cat(states))
    hidden = net.embedding(torch.tensor(ids + [0] * (window - len(ids)))).T
    if victim.design.name == "word-cnn":
        return net.output(net.dense[0](net.filters(hidden).relu().amax(1)).relu())
    for depth, layer in enumerate(net.filters):
        hidden = layer(hidden).relu()
        hidden = nn.functional.max_pool1d(hidden, 3) if depth in POOLED else hidden
    return net.output(net.second(net.first(hidden.T.flatten()).relu()).relu())


@pytest.mark.parametrize(("name", "window"), CASES)
def test_padding_per_batch_changes_no_answer(name, window):
    victim = untrained(name, window, torch.device("cpu"))
    expected = log_probabilities(torch.stack([textbook(victim, text) for text in TEXTS]))
    np.testing.assert_allclose(victim.classify(TEXTS), expected, atol=2e-5, rtol=1e-5)


def test_range_maxima_against_slices(device):
    generator = torch.Generator().manual_seed(0)
    rows, (lows, highs) = (
        torch.randn(70, 5, generator=generator),
        torch.randint(71, (2, 300), generator=generator),
    )
    slices = [
        torch.cat([rows[low:high], torch.zeros(1, 5)])
        for low, high in zip(lows, highs, strict=True)
    ]
    found = range_maxima(rows.to(device), lows.to(device), highs.to(device))
    assert found.cpu().equal(torch.stack([each.amax(0) for each in slices]))


def test_words_are_encoded_as_the_authors_do():
    encoding = MODELS["word-cnn"].encoding(["it's", "good", "br", "film"])
    assert encoding.encode("IT\u2019S a good-film,<br /> rare_film 3 < 4 good > 2") == [
        1,
        2,
        4,
        4,
        2,
    ]


@pytest.mark.parametrize(
    ("name", "window", "seen"), [("word-cnn", 8, 8 * 9 - 5), ("char-cnn", 123, 123)]
)
def test_the_window_ends_where_changes_stop_mattering(name, window, seen):
    victim, text = untrained(name, window, torch.device("cpu")), "film xyz " * 30
    assert victim.visible(text) == seen
    whole, cut, too_short = victim.classify([text, text[:seen], text[: seen - 3]])
    np.testing.assert_allclose(whole, cut, atol=1e-6)
    assert not np.allclose(whole, too_short, atol=1e-6) or name == "word-cnn"
    assert victim.visible("film") == 4


@pytest.mark.parametrize("name", MODELS)
def test_slopes_are_the_first_order_change(name, device):
    victim, text = untrained(name, 400, device), "the film is funny"
    table = victim.network.embedding.weight
    words = ("ugly",) if name != "char-cnn" else ("firm",)
    variants = Variants(text, [Spot(4, 8, words)])
    old, new = (torch.tensor(victim.encoding.encode(t)) for t in (text, *variants.spelt()))
    ((place,),) = (old != new).nonzero()
    ids, lengths = inputs([old.tolist()], device)
    victim.network.double()
    vectors = victim.network.embedding(ids)
    moved = vectors.clone()
    moved[0, place] += 1e-6 * (table[new[place]] - table[old[place]])
    before, after = (
        log_probabilities(victim.network.read(v, lengths))[0, 1] for v in (vectors, moved)
    )
    victim.network.float()
    assert victim.slopes(variants, 1) == pytest.approx([(after - before) / 1e-6], rel=1e-2)


@pytest.mark.parametrize("name", MODELS)
def test_each_model_learns_repeatably_and_survives_its_file(name, device, tmp_path):
    state = torch.get_rng_state()
    victim, (texts, labels) = network(TINY[name], device), zip(*reviews(60, seed=5), strict=True)
    assert torch.get_rng_state().equal(state)
    answers = victim.classify(texts)
    assert np.mean(np.array(victim.classes)[answers.argmax(1)] == labels) >= 0.9
    np.testing.assert_array_equal(network(TINY[name], device).classify(texts), answers)
    write_weights(file := Store.at(tmp_path / "model.safetensors"), victim)
    np.testing.assert_array_equal(Stored(file).load(device).classify(texts), answers)


def test_little_data_gets_more_epochs():
    design = MODELS["word-cnn"]
    assert [training.epochs_for(design, n) for n in (25_000, 1280, 10)] == [2, 10, 40]


def test_glove_vectors_are_used_and_frozen(tmp_path):
    file = tmp_path / "Glove.txt"
    file.write_text("3 2\nfilm 0.5 -1\n. . . 1 1\nsuperb 2 3\n")
    design = find_design_to_train(f"lstm:glove={file},epochs=1")
    texts, _ = zip(*reviews(8), strict=True)
    victim = training.train(
        design, [*texts, "superb film"], np.arange(9) % 2, ["a", "b"], 0, torch.device("cpu")
    )
    rows = victim.network.embedding.weight[victim.encoding.encode("film superb the")]
    assert rows.tolist() == [[0.5, -1], [2, 3], [0, 0]]
    file.write_text("film 0.5 -1\nthe 2 x\n")
    with pytest.raises(InputError, match=r"Glove\.txt, line 2: expected 2 numbers"):
        training.train(design, texts, np.arange(8) % 2, ["a", "b"], 0, torch.device("cpu"))


def test_another_safetensors_file_is_refused(tmp_path):
    (file := Store.at(tmp_path / "other.safetensors")).write_arrays({"x": np.zeros(2)})
    with pytest.raises(InputError, match="no text model"):
        Stored(file).load(torch.device("cpu"))

"""Hugging Face models, small and made here, against the library's own way of running them."""

import json

import numpy as np
import pytest
import torch

from mithridate import InputError, text
from mithridate.text.similarity import Encoder
from mithridate.text.variants import MASK, Spot, Variants
from mithridate.text.victims import find_source
from tests.text.conftest import reviews, save_transformer

transformers = pytest.importorskip("transformers")
TEXTS = ["film", "???", *(each for each, _ in reviews(12)), "The film is funny. " * 40]


def plain(folder, texts, kind="AutoModelForSequenceClassification"):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = getattr(transformers, kind).from_pretrained(folder).eval()
    with torch.no_grad():
        return [
            model(tokenizer(each, truncation=True, return_tensors="pt")["input_ids"])
            for each in texts
        ]


def victim_of(spec, device):
    return find_source(str(spec), str(spec), [])[0].load(device)


@pytest.fixture
def folder(tmp_path):
    return save_transformer(tmp_path / "model", id2label={0: "NEGATIVE", 1: "POSITIVE"})


@pytest.mark.parametrize(
    ("family", "skipping"),
    [("Bert", 4), ("Roberta", 4), ("Albert", 0), ("GPT2", 0), ("DistilBert", 4)],
)
def test_answers_equal_the_librarys(family, skipping, tmp_path, device):
    folder = save_transformer(tmp_path / "model", family)
    victim = victim_of(folder, device)
    expected = torch.cat([output.logits for output in plain(folder, TEXTS)]).log_softmax(1).numpy()
    assert expected.std(0).min() > 0.01
    np.testing.assert_allclose(victim.classify(TEXTS), expected, atol=1e-4)
    assert (
        sum(getattr(layer, "first_only", 0) for layer in victim.transformer.model.modules())
        == skipping
    )
    rough = victim.roughly(TEXTS)
    np.testing.assert_allclose(rough, expected, atol=0.5)
    assert (rough.argmax(1) == expected.argmax(1)).all()


def test_exact_questions_get_exact_answers_among_rough_ones(folder, device):
    victim = victim_of(folder, device)
    asked = [
        Variants(each, [Spot(0, 3, ("ugly", MASK))], bool(i % 2)) for i, each in enumerate(TEXTS)
    ]
    expected = victim.classify([each for variants in asked for each in variants.spelt("[UNK]")])
    is_exact = np.repeat([variants.exact for variants in asked], 2)
    np.testing.assert_allclose(victim.answer(asked)[is_exact], expected[is_exact], atol=1e-4)
    np.testing.assert_allclose(victim.answer(asked), expected, atol=0.5)
    np.testing.assert_allclose(
        victim_of(f"hf:{folder}:precision=fp32", device).answer(asked), expected, atol=1e-4
    )


def test_the_window_unknown_words_and_slopes(folder, device):
    victim = victim_of(f"{folder}:window=6", device)
    assert victim.visible("The film is funny and ugly") == len("The film is funny")
    assert victim.unknown(Variants("a film", [Spot(2, 6, ("story", "tale", "÷"))])) == [
        False,
        False,
        True,
    ]
    ids, table = (
        victim.transformer.spans("the film")[0],
        victim.transformer.model.get_input_embeddings().weight,
    )
    vectors = victim.transformer.vectors(ids)
    moved = vectors.detach().clone()
    moved[0, 2] += 1e-3 * (table[victim.pieces("story", True)[0]] - table[ids[2]])
    before, after = (
        victim.transformer.logits_of(v).log_softmax(1)[0, 1].item() for v in (vectors, moved)
    )
    slopes = victim.slopes(Variants("the film", [Spot(4, 8, ("story", "film"))]), 1)
    assert slopes == pytest.approx([(after - before) / 1e-3, 0], rel=0.05)


def test_similarity_is_the_cosine_of_mean_token_vectors(tmp_path, device):
    folder = save_transformer(tmp_path / "encoder", kind="Model")
    similarity = Encoder(folder).load(device)
    first, second = (o.last_hidden_state.mean(1) for o in plain(folder, TEXTS[2:4], "AutoModel"))
    expected = [torch.cosine_similarity(first, second).item(), 1]
    assert similarity.between([TEXTS[2]] * 2, [TEXTS[3], TEXTS[2]]) == pytest.approx(
        expected, abs=1e-5
    )
    long = "film " * 256
    assert similarity.between([long + "funny " * 30], [long + "ugly " * 30])[0] < 0.9999


def test_an_audit_reports_similarity_and_keeps_to_a_minimum(folder, tmp_path):
    encoder, texts = save_transformer(tmp_path / "encoder", kind="Model"), TEXTS[2:-1]
    data = [
        (t, ("neg", "pos")[o.logits.argmax()])
        for t, o in zip(texts, plain(folder, texts), strict=True)
    ]
    options = {"model": f"hf:{folder}", "attack": ["pwws", "gradient"], "similarity": str(encoder)}
    free = text.audit(data, **options).outcomes.to_pydict()
    least = float(np.median(free["similarity"]))
    bound = text.audit(data, min_similarity=least, **options).outcomes.to_pydict()
    assert min(free["similarity"]) < least <= min(bound["similarity"]) < 1
    assert "success" in free["status"]
    verdicts = [
        ("NEGATIVE", "POSITIVE")[o.logits.argmax()] for o in plain(folder, free["adversarial_text"])
    ]
    assert verdicts == free["prediction"]


def test_models_that_would_mislead_or_run_code_are_refused(folder, tmp_path, device):
    with pytest.raises(InputError, match="no trained classifier"):
        victim_of(save_transformer(tmp_path / "base", kind="Model"), device)
    with pytest.raises(InputError, match="picks one of several"):
        victim_of(save_transformer(tmp_path / "score", num_labels=1), device)
    config = json.loads((folder / "config.json").read_text())
    (folder / "theirs.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    code = dict.fromkeys(("AutoConfig", "AutoModelForSequenceClassification"), "theirs.Model")
    (folder / "config.json").write_text(json.dumps(config | {"model_type": "x", "auto_map": code}))
    with pytest.raises(InputError, match="cannot be loaded"):
        victim_of(folder, device)
    assert not (tmp_path / "ran").exists()
    (folder / "config.json").write_text(json.dumps(config))
    torch.save({}, folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    with pytest.raises(InputError, match="from safetensors files"):
        victim_of(folder, device)

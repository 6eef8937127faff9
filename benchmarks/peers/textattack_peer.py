"""TextAttack's PWWS on the victim and texts that cases/text.py names, in its own environment.

Reads a JSON job on stdin and prints the result as JSON on the last line. It starts no further text
once the job's seconds are spent.
"""

import json
import sys
import time

import nltk
import numpy as np
import torch

nltk.download = lambda *args, **kwargs: True  # the corpora are in NLTK_DATA already

from textattack.attack_recipes import PWWSRen2019  # noqa: E402
from textattack.attack_results import SuccessfulAttackResult  # noqa: E402
from textattack.models.wrappers import ModelWrapper  # noqa: E402


class Wrapper(ModelWrapper):
    def __init__(self, predict):
        self.model, self.seconds = predict, 0.0

    def __call__(self, texts):
        start = time.perf_counter()
        with torch.no_grad():
            scores = self.model(list(texts))
        self.seconds += time.perf_counter() - start
        return scores


def predictor(model):
    if model.endswith(".safetensors"):  # the plain torch module, padded per batch
        from mithridate.engine.store import Store
        from mithridate.text.victims.weights import Stored

        victim = Stored(Store.at(model)).load(torch.device("cpu"))
        return lambda texts: np.exp(victim.classify(texts)).astype(np.float32)
    if ".py:" in model:
        from mithridate.engine import plugins

        return plugins.load(model).predict_proba
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(model)
    network = AutoModelForSequenceClassification.from_pretrained(model).eval()
    options = {"padding": True, "truncation": True, "return_tensors": "pt"}
    return lambda texts: network(**tokenizer(texts, **options)).logits


def main():
    job = json.load(sys.stdin)
    torch.set_num_threads(job["threads"])
    wrapper = Wrapper(predictor(job["model"]))
    attack = PWWSRen2019.build(wrapper)
    for label in (0, 1):
        attack.attack("A fine film to warm up on.", label)
    wrapper.seconds, start = 0.0, time.perf_counter()
    results = []
    for row in job["rows"]:
        results.append(attack.attack(row["text"], int(row["label"])))
        if time.perf_counter() - start > job["seconds"]:
            break
    found = {
        "seconds": time.perf_counter() - start,
        "model_seconds": wrapper.seconds,
        "successes": sum(isinstance(result, SuccessfulAttackResult) for result in results),
        "texts": [result.perturbed_text() for result in results],
    }
    print(json.dumps(found))


if __name__ == "__main__":
    main()

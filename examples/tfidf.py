"""A scikit-learn classifier as a victim:

    TRAIN=train.csv mithridate text audit test.csv --model examples/tfidf.py:model

With `fit` and `predict_proba` it can be hardened too. For an audit, `predict_proba` is enough,
or any function from a list of texts to an array of probabilities.
"""

import csv
import os

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

with open(os.environ["TRAIN"], newline="", encoding="utf-8") as file:
    rows = list(csv.DictReader(file))

model = make_pipeline(TfidfVectorizer(), LogisticRegression(C=4, max_iter=300))
model.fit([row["text"] for row in rows], [row["label"] for row in rows])

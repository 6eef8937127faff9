"""Slow, obvious versions of the fast paths. The attribution benchmark times one of them too.

They work on tables in the stored layout: a ComplEx row is its real half, then its imaginary half.
"""

import numpy as np
import torch


def tables_of(embeddings, dtype=torch.float64):
    device = embeddings.entities.device
    arrays = embeddings.arrays().items()
    return {
        name: torch.tensor(a, dtype=dtype, device=device, requires_grad=True) for name, a in arrays
    }


def times(model, a, b, conjugate_b=False):
    if model == "distmult":
        return a * b
    (a_real, a_imag), (b_real, b_imag) = a.chunk(2, -1), b.chunk(2, -1)
    b_imag = -b_imag if conjugate_b else b_imag
    return torch.cat([a_real * b_real - a_imag * b_imag, a_real * b_imag + a_imag * b_real], -1)


def queries(model, tables, triple):
    """The vectors that score every entity as the object, and as the subject."""
    s, r, o = map(int, triple)
    entities, tied = tables["entities"], "inverse_relations" not in tables
    back = tables["relations" if tied else "inverse_relations"][r]
    forward = times(model, entities[s], tables["relations"][r])
    return torch.stack([forward, times(model, entities[o], back, conjugate_b=tied)])


def scores(model, tables, triple):
    return queries(model, tables, triple) @ tables["entities"].T


def ranks(model, tables, triples, known):
    known, result = set(map(tuple, known.tolist())), []
    for s, r, o in triples.tolist():
        terms = queries(model, tables, (s, r, o))[:, None] * tables["entities"]
        as_object, as_subject = terms.sum(2).tolist()  # a matrix product could break ties
        rivals = (
            [x for e, x in enumerate(as_object) if e != o and (s, r, e) not in known],
            [x for e, x in enumerate(as_subject) if e != s and (e, r, o) not in known],
        )
        for true, others in zip((as_object[o], as_subject[s]), rivals, strict=True):
            result.append(1 + sum(x > true for x in others) + sum(x == true for x in others) / 2)
    return np.reshape(result, (-1, 2))


def gradient(model, tables, triple):
    """One dense autograd call: the two-direction softmax loss, for every table."""
    logs = scores(model, tables, triple).log_softmax(1)
    loss = -logs[0, int(triple[2])] - logs[1, int(triple[0])]
    return [part.flatten() for part in torch.autograd.grad(loss, list(tables.values()))]


def features(model, tables, triple):
    s, r, o = map(int, triple)
    query = times(model, tables["entities"][s], tables["relations"][r])
    terms = times(model, query, tables["entities"][o], conjugate_b=True).detach()
    return [terms if model == "distmult" else terms.chunk(2)[0]]


def neighbours(train, target):
    return train[np.isin(train[:, [0, 2]], target[[0, 2]]).any(1)]


def similarities(vector, model, tables, target, triples):
    """Each measure between the `vector` (gradient or features) of the target and of each triple."""

    def dot(a, b):
        return sum(float(x @ y) for x, y in zip(a, b, strict=True))

    mine = vector(model, tables, target)
    others = (vector(model, tables, triple) for triple in triples)
    dots, squares = np.reshape([(dot(mine, v), dot(v, v)) for v in others], (-1, 2)).T
    own = dot(mine, mine)
    distances = np.sqrt(np.maximum(own + squares - 2 * dots, 0))
    return {"dot": dots, "l2": -distances, "cos": dots / np.sqrt(own * squares)}

"""Slow, obvious versions of the fast paths. The benchmarks time some of them too.

They work on tensors in the stored layout: a ComplEx row is its real half, then its imaginary half.
"""

import numpy as np
import torch
from torch.nn import functional


def tables_of(embeddings, dtype=torch.float64):
    device = embeddings.entities.device
    return {
        name: torch.tensor(a, dtype=dtype, device=device, requires_grad=name in embeddings.trained)
        for name, a in embeddings.arrays().items()
    }


def trained(tables):
    return [tensor for tensor in tables.values() if tensor.requires_grad]


def times(a, b, conjugate_b=False):
    (a_real, a_imag), (b_real, b_imag) = a.chunk(2, -1), b.chunk(2, -1)
    b_imag = -b_imag if conjugate_b else b_imag
    return torch.cat([a_real * b_real - a_imag * b_imag, a_real * b_imag + a_imag * b_real], -1)


def network(model, tables, entities, relations, training=False, rate=0):
    """ConvE's g, layer by layer."""

    def norm(values, prefix, floor):
        mean, variance = tables[f"shared.{prefix}moments"]
        gain, shift = (tables[f"shared.{prefix}{name}"] for name in ("gain", "shift"))
        return functional.batch_norm(
            values, mean.clone(), variance.clone(), gain, shift, training, eps=floor
        )

    image = torch.cat([entities[:, :-1], relations], 1).view(len(entities), 1, 2 * model.rows, -1)
    maps = functional.conv2d(
        functional.dropout(image, rate, training), tables["shared.filters"][:, None]
    )
    maps = functional.dropout2d(norm(maps, "map_", 1e-8).relu(), model.filter_dropout, training)
    hidden = functional.linear(maps.flatten(1), tables["shared.affine"].transpose(1, 2).flatten(1))
    hidden = norm(functional.dropout(hidden, model.hidden_dropout, training), "", 1e-5)
    return hidden.relu() - model.centre


def vectors(model, tables, given, relations, backward, training=False, rate=0):
    """The query vectors of these ids. Those marked `backward` ask for a subject."""
    forward = tables["relations"][relations]
    if "inverse_relations" in tables:
        inverse = tables["inverse_relations"][relations]
    elif model.name == "complex":
        real, imaginary = forward.chunk(2, -1)
        inverse = torch.cat([real, -imaginary], -1)
    else:
        inverse = -forward if model.name == "transe" else forward
    backward = torch.as_tensor(backward, device=forward.device).view(-1, 1)
    given, relations = tables["entities"][given], inverse.where(backward, forward)
    if model.name == "conve":
        hidden = network(model, tables, given, relations, training, rate)
        return torch.cat([hidden, torch.ones_like(hidden[:, :1])], 1)
    given, relations = (functional.dropout(rows, rate, training) for rows in (given, relations))
    if model.name == "complex":
        return times(given, relations)
    return given + relations if model.name == "transe" else given * relations


def queries(model, tables, triple):
    """The vectors that score every entity as the object, and as the subject."""
    s, r, o = map(int, triple)
    return vectors(model, tables, [s, o], [r, r], [False, True])


def against(model, vectors, entities):
    if model.name == "transe":
        return model.margin - (vectors[:, None] - entities).norm(dim=2)
    return vectors @ entities.T


def scores(model, tables, triple):
    return against(model, queries(model, tables, triple), tables["entities"])


def score(model, tables, triple):
    return scores(model, tables, triple)[0, int(triple[2])]


def ranks(model, tables, triples, known):
    known, result = set(map(tuple, known.tolist())), []
    for s, r, o in triples.tolist():
        both, entities = queries(model, tables, (s, r, o))[:, None], tables["entities"]
        terms = -((both - entities) ** 2) if model.name == "transe" else both * entities
        as_object, as_subject = terms.sum(2).tolist()  # a matrix product could break ties
        rivals = (
            [x for e, x in enumerate(as_object) if e != o and (s, r, e) not in known],
            [x for e, x in enumerate(as_subject) if e != s and (e, r, o) not in known],
        )
        for true, others in zip((as_object[o], as_subject[s]), rivals, strict=True):
            result.append(1 + sum(x > true for x in others) + sum(x == true for x in others) / 2)
    return np.reshape(result, (-1, 2))


def loss(model, tables, triple):
    """The softmax over all entities, in both directions."""
    logs = scores(model, tables, triple).log_softmax(1)
    return -logs[0, int(triple[2])] - logs[1, int(triple[0])]


def cubes(model, rows):
    rows = rows.unflatten(-1, (model.parts, -1))
    return (rows.norm(dim=-2) if model.parts > 1 else rows.abs()).pow(3).sum()


def batch_loss(model, tables, triples, n3=0, l2=0, training=False, rate=0, against=against):
    """The mean of `loss` with the penalties, as the instance attribution paper trains."""
    entities, count = tables["entities"], len(triples)
    subjects, relations, objects = torch.as_tensor(triples, device=entities.device).T
    given, answers = torch.cat([subjects, objects]), torch.cat([objects, subjects])
    asked = vectors(
        model, tables, given, relations.repeat(2), torch.arange(2 * count) >= count, training, rate
    )
    total = 2 * functional.cross_entropy(against(model, asked, entities), answers)
    if n3:
        forward = tables["relations"]
        both = torch.cat([forward[relations], tables.get("inverse_relations", forward)[relations]])
        ends = entities[given][:, : forward.shape[1]]
        total = total + n3 * (2 * cubes(model, ends) + cubes(model, both)) / count
    if l2:
        total = total + l2 * sum(t.square().sum() for n, t in tables.items() if "shared" not in n)
    return total


def multi_label_loss(
    model, tables, asked, answers, backward, training=False, rate=0, against=against
):
    """For (given, relation) pairs, and the (rows, entities) of their answers."""
    entities, (given, relations) = tables["entities"], torch.as_tensor(asked).T
    logits = against(
        model, vectors(model, tables, given, relations, backward, training, rate), entities
    )
    labels = torch.full_like(logits, 1 / len(entities))
    labels[answers] += 0.9
    return functional.binary_cross_entropy_with_logits(logits, labels)


def gradient(model, tables, triple):
    """One dense autograd call, for every trained tensor."""
    parts = torch.autograd.grad(
        loss(model, tables, triple), trained(tables), materialize_grads=True
    )
    return [part.flatten() for part in parts]


def features(model, tables, triple):
    query, answer = (
        queries(model, tables, triple)[0].detach(),
        tables["entities"][triple[2]].detach(),
    )
    if model.name == "complex":
        return [times(query, answer, conjugate_b=True).chunk(2)[0]]
    if model.name == "transe":
        return [model.margin - (query - answer)]
    return [(query * answer)[: tables["relations"].shape[1]]]


def neighbours(train, target):
    return train[np.isin(train[:, [0, 2]], target[[0, 2]]).any(1)]


def dot(a, b):
    return sum(float(x @ y) for x, y in zip(a, b, strict=True))


def similarities(vector, model, tables, target, triples):
    """Each measure between the `vector` (gradient or features) of the target and of each triple."""
    mine = vector(model, tables, target)
    others = (vector(model, tables, triple) for triple in triples)
    dots, squares = np.reshape([(dot(mine, v), dot(v, v)) for v in others], (-1, 2)).T
    own = dot(mine, mine)
    distances = np.sqrt(np.maximum(own + squares - 2 * dots, 0))
    return {"dot": dots, "l2": -distances, "cos": dots / np.sqrt(own * squares)}


def hessian(model, tables, train, n3, l2=0):
    parameters = trained(tables)
    total = batch_loss(model, tables, train, n3, l2)
    slope = torch.cat(
        [g.flatten() for g in torch.autograd.grad(total, parameters, create_graph=True)]
    )
    rows = (
        torch.autograd.grad(x, parameters, retain_graph=True, materialize_grads=True) for x in slope
    )
    return torch.stack([torch.cat([part.flatten() for part in row]) for row in rows])


def lissa(model, tables, train, target, n3, scale, batch, steps, rng, against=against):
    """The paper's estimate of (H + scale / 100)⁻¹ G(target), one batch's Hessian at a time."""
    parameters, order = trained(tables), rng.permutation(len(train))
    wanted = [
        part.view_as(p) for part, p in zip(gradient(model, tables, target), parameters, strict=True)
    ]
    estimate = wanted
    for step in range(steps):
        triples = train[order.take(np.arange(step * batch, (step + 1) * batch), mode="wrap")]
        total = batch_loss(model, tables, triples, n3, against=against)
        slope = torch.autograd.grad(total, parameters, create_graph=True)
        bent = torch.autograd.grad(slope, parameters, estimate, materialize_grads=True)
        estimate = [
            g + 0.99 * h - b / scale for g, h, b in zip(wanted, estimate, bent, strict=True)
        ]
    return [h.flatten() / scale for h in estimate]

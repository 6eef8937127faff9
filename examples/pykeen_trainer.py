"""Retraining with one's own code: here a PyKEEN model. It needs `pip install pykeen`.

mithridate graph audit DATA --trainer examples/pykeen_trainer.py:fit
"""

import torch
from pykeen.models import DistMult
from pykeen.training import SLCWATrainingLoop
from pykeen.triples import CoreTriplesFactory


def fit(triples, seed):
    factory = CoreTriplesFactory.create(torch.from_numpy(triples))
    model = DistMult(
        triples_factory=factory,
        embedding_dim=64,
        loss="crossentropy",
        entity_initializer=lambda table: torch.nn.init.normal_(table, std=0.01),
        entity_constrainer=None,
        regularizer="no",
        random_seed=seed,
    )
    optimizer = torch.optim.Adagrad(model.parameters(), lr=0.3)
    loop = SLCWATrainingLoop(
        model=model,
        triples_factory=factory,
        optimizer=optimizer,
        negative_sampler_kwargs={"num_negs_per_pos": 4},
        automatic_memory_optimization=False,
    )
    loop.train(
        factory,
        num_epochs=10,
        batch_size=min(4096, len(triples) // 16),
        use_tqdm=False,
        pin_memory=False,
    )

    def score(entities, relations, side):
        entities, relations = torch.from_numpy(entities), torch.from_numpy(relations)
        if side == "object":
            return model.predict_t(torch.stack([entities, relations], 1))
        return model.predict_h(torch.stack([relations, entities], 1))

    return score

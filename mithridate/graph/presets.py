"""`--preset paper`: the losses and hyper-parameters of the two poisoning papers.

The protocol `attribution` is that of Bhardwaj et al. at EMNLP 2021, and `patterns` at ACL 2021.
"""

from dataclasses import dataclass
from typing import Any

from mithridate.engine import specs
from mithridate.engine.specs import choice
from mithridate.graph.triples import Graph

LOSSES = {"attribution": "softmax", "patterns": "bce"}
FEW_RELATIONS = 50  # WN18RR has 11, and FB15k-237 has 237
NETWORK = {
    "rows": 20,
    "filters": 32,
    "centre": 0,
    "filter_dropout": 0.3,
    "hidden_dropout": (0.3, 0.5),
}

# A pair gives the value for WN18RR, then for FB15k-237.
TABLE: dict[str, dict[str, dict[str, Any]]] = {
    "attribution": {
        "distmult": {"lr": (0.01, 0.005), "batch": 1000, "dropout": 0.2, "n3": 0.05},
        "complex": {
            "dim": 100,
            "lr": 0.005,
            "batch": (128, 1000),
            "dropout": (0.4, 0.2),
            "n3": 0.05,
        },
        "conve": {"lr": (0.01, 0.005), "batch": 1000, "dropout": 0.2, **NETWORK},
        "transe": {"dim": (100, 200), "lr": 0.001, "batch": 100, "dropout": 0.4, "l2": 1e-9},
    },
    "patterns": {
        "distmult": {"lr": (0.01, 0.005), "batches": (50, 100), "dropout": (0.2, 0.5)},
        "complex": {"lr": (0.01, 0.005), "batches": 100, "dropout": (0.2, 0.5)},
        "conve": {"lr": 0.001, "batches": 100, "dropout": 0.2, **NETWORK},
        "transe": {
            "lr": (0.005, 0.001),
            "batches": (1000, 800),
            "epochs": 100,
            "margin": 9,
            "l2": (1e-12, 1e-10),
        },
    },
}
EPOCHS = {"attribution": 100, "patterns": 200}
WN18 = {"conve": {"lr": 0.005}, "transe": {"lr": 0.01, "batches": 1500}}  # where not as WN18RR


@dataclass(frozen=True)
class Preset:
    protocol: str = choice("attribution", LOSSES.keys())
    data: str = choice("auto", ("auto", "wn18rr", "fb15k-237", "wn18"))

    @classmethod
    def parse(cls, spec: str) -> "Preset":
        name, parameters = specs.parse(spec)
        return specs.configure(spec, parameters, specs.look_up(name, {"paper": cls()}, "preset"))[0]

    @classmethod
    def with_loss(cls, loss: str) -> "Preset | None":
        return next((cls(protocol) for protocol, its in LOSSES.items() if its == loss), None)

    @property
    def loss(self) -> str:
        return LOSSES[self.protocol]

    def parameters(self, model: str, graph: Graph) -> dict[str, Any]:
        """A model that the papers lack takes DistMult's."""
        many = graph.size.relations > FEW_RELATIONS
        column = int(many if self.data == "auto" else self.data == "fb15k-237")
        row = TABLE[self.protocol].get(model, TABLE[self.protocol]["distmult"])
        if (self.protocol, self.data) == ("patterns", "wn18"):
            row = row | WN18.get(model, {})
        common = {"loss": self.loss, "dim": 200, "epochs": EPOCHS[self.protocol]}
        own = {k: value[column] if isinstance(value, tuple) else value for k, value in row.items()}
        return common | {"reciprocal": model not in TABLE[self.protocol]} | own

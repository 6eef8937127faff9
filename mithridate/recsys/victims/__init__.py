"""The recommenders by name. To add one, write its `Model` and add it here."""

from mithridate.engine import plugins, specs
from mithridate.engine.errors import InputError
from mithridate.recsys.victims.base import Model
from mithridate.recsys.victims.cluster import Cluster
from mithridate.recsys.victims.item_knn import Hybrid, ItemKNN
from mithridate.recsys.victims.mf import MF, RobustMF
from mithridate.recsys.victims.own import Own
from mithridate.recsys.victims.user_knn import UserKNN

MODELS: dict[str, Model] = {
    model.name: model for model in (UserKNN(), ItemKNN(), MF(), RobustMF(), Cluster(), Hybrid())
}


def find_model(spec: str) -> Model:
    name, parameters = specs.parse(spec)
    if not plugins.is_plugin(name):
        return specs.configure(spec, parameters, plugins.find(name, MODELS, Model, "model"))[0]
    if not callable(plugins.load(name)):
        raise InputError(f"{name} is no recommender; expected a function fit(ratings, seed)")
    return specs.configure(spec, parameters, Own(plugins.located(name)))[0]

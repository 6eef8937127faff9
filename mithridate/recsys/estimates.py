"""About how long a recommender command takes on one core, and how much memory a worker needs."""

import math

from mithridate.engine import specs
from mithridate.engine.sizing import Stage, Workload
from mithridate.engine.words import counted
from mithridate.recsys.ratings import Ratings
from mithridate.recsys.settings import ALL_USERS_UP_TO, SAMPLED_USERS, Settings

REFIT, SCREEN, BYTES = 1e-6, 2e-6, 150  # for each rating
STANDING = {"user-knn": 2e-8, "item-knn": 1.5e-8, "hybrid": 1.5e-8}  # for each user and item
NEIGHBOURS = 4e-9  # to find a kNN model's, once: for each measured user and rating
CELLS_A_CALL = 10


def estimate(settings: Settings, ratings: Ratings, cells: int) -> Workload:
    count, (users, items), detectors = len(ratings.items), ratings.shape, len(settings.detectors)
    if settings.command == "detect":
        work = counted(detectors, "detector")
        return Workload(
            [Stage("measure", work, detectors, SCREEN * count * detectors)], BYTES * count
        )
    users = min(
        users, settings.user_count or (users if users <= ALL_USERS_UP_TO else SAMPLED_USERS)
    )
    models = [specs.parse(spec)[0] for spec in settings.models]
    own, seconds = cells / len(models), 0.0
    for name in models:
        if name in STANDING:
            seconds += users * (NEIGHBOURS * count + STANDING[name] * items * own)
        else:
            seconds += REFIT * count * (own + 2)
    seconds += SCREEN * count * own * detectors / (1 + detectors)
    stages = [
        Stage(
            "train", counted(len(models), "held-out fit"), len(models), REFIT * count * len(models)
        ),
        Stage("measure", counted(cells, "cell"), math.ceil(cells / CELLS_A_CALL), seconds),
    ]
    return Workload(stages, BYTES * count)

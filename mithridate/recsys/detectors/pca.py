"""PCA-VarSelect (Mehta, 2007): fake profiles take little part in the main patterns of taste.

Published results tell it how many to flag. Here it flags the outliers.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from mithridate.engine import seeds
from mithridate.engine.specs import number
from mithridate.recsys.detectors.base import Briefing, Detector, Verdict, explained
from mithridate.recsys.detectors.traits import robust_z, user_means
from mithridate.recsys.ratings import Ratings

SPARE_COMPONENTS, ITERATIONS = 7, 10
FLOOR = 1e-12


def loadings(ratings: Ratings, components: int, seed: int) -> np.ndarray:
    """Each user's squared loadings on the top eigenvectors of the users' covariance, summed.

    Rows are standardised over all items, with 0 for a missing rating. That matrix is dense, so it
    is applied as a sparse one less a rank-one term, in a subspace iteration.
    """
    values = ratings.values - ratings.scale.low + (ratings.scale.step or 1)  # so that none is 0
    density = ratings.counts / ratings.item_count
    means = user_means(ratings, values) * density
    variances = user_means(ratings, values**2) * density - means**2
    weights = (variances > FLOOR) / np.sqrt(variances.clip(min=FLOOR))
    matrix, offsets = ratings.matrix(values * weights[ratings.users]), means * weights
    rng = seeds.generator(seed, "pca")
    basis = rng.standard_normal((ratings.item_count, components + SPARE_COMPONENTS))
    for _ in range(ITERATIONS):
        basis = np.linalg.qr(basis).Q
        projected = matrix @ basis - np.outer(offsets, basis.sum(axis=0))
        basis = matrix.T @ projected - offsets @ projected
    vectors, strengths, _ = np.linalg.svd(projected, full_matrices=False)
    return (vectors[:, :components] ** 2) @ (strengths[:components] > 1e-6)


@dataclass(frozen=True)
class PCA(Detector):
    name = "pca"
    summary = "Users who take little part in the main patterns of taste"

    components: int = number(3, int, 1, 100)
    z: float = number(4.5, float, 0, 1000)

    def prepare(self, briefing: Briefing) -> Callable[[Ratings], Verdict]:
        return partial(self.judge, seed=briefing.seed)

    def judge(self, ratings: Ratings, seed: int = 0) -> Verdict:
        found = loadings(ratings, self.components, seed).clip(min=FLOOR)
        scores = robust_z(ratings, -np.log(found))
        usual = np.median(found[ratings.counts > 0])

        def reason(user: int) -> str:
            return (
                f"Weighs {found[user] / usual:.1%} as much as the median user "
                f"in the {self.components} main patterns of taste"
            )

        return Verdict(scores, scores > self.z, explained(scores > self.z, reason))

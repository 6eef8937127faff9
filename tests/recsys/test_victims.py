"""Each recommender against its definition written out, and each shortcut against a refit."""

import numpy as np
import pytest

from mithridate.recsys.victims import MODELS, find_model
from mithridate.recsys.victims.base import ABOVE, COVERED, RANK, SCORE, TIED, Cell
from tests.recsys.conftest import dense, fakes, fit, genres, sparse, tastes

TABLE = tastes(low=0)
TABLE[0], TABLE[1], TABLE[:, -1] = np.where(np.isnan(TABLE[0]), np.nan, 2), TABLE[2], np.nan
RATINGS, USERS = sparse(TABLE), np.arange(len(TABLE))
KNN = [
    f"{name}:k={k},{more}"
    for name in ("user-knn", "item-knn")
    for k, more in (
        (3, ""),
        (40, ""),
        (3, "similarity=surprise"),
        (4, "similarity=cosine"),
        (3, "significance=6"),
    )
] + ["user-knn:k=5,per_user=true", "hybrid:k=3"]


def means(table):
    counts = (~np.isnan(table)).sum(1)
    return np.where(counts, np.nansum(table, 1) / counts.clip(min=1), np.nanmean(table))


def similarity(x, y, model, centred):
    """Of two profiles. `centred` says that the paper's centring has been done already."""
    both = ~np.isnan(x + y)
    if not both.any():
        return 0
    if model.similarity == "surprise":
        x, y = x - x[both].mean(), y - y[both].mean()
    elif not centred:
        x, y = x - np.nanmean(x), y - np.nanmean(y)
    left, right = (
        np.nansum(v**2 if model.similarity == "cosine" else v[both] ** 2) for v in (x, y)
    )
    if min(left, right) < 1e-12:
        return 0
    return (
        x[both] @ y[both] / np.sqrt(left * right) * min(1, both.sum() / max(1, model.significance))
    )


def weighted(weights, values, k, least):
    """Over the k best that have a value; the earlier wins a tie. NaN if there is none."""
    weights = np.round(weights, 8)
    best = [
        i
        for i in np.argsort(-weights, kind="stable")
        if weights[i] >= least and not np.isnan(values[i])
    ][:k]
    return weights[best] @ values[best] / weights[best].sum() if best else np.nan


def plain_scores(spec, table):
    """With NaN where there is no neighbour; and what stands in there."""
    model = find_model(spec)
    is_paper, by_user = model.similarity == "paper", model.name == "user-knn"
    rows = table if by_user else (table - is_paper * means(table)[:, None]).T
    weights = np.array(
        [[similarity(x, y, model, is_paper and not by_user) for y in rows] for x in rows]
    )
    if model.name == "hybrid":
        weights = 0.4 * weights + 0.6 * genres(len(rows)) @ genres(len(rows)).T
    np.fill_diagonal(weights, 0)
    if by_user:
        if model.per_user:
            np.put_along_axis(
                weights, np.argsort(-weights.round(8), kind="stable")[:, model.k :], 0, 1
            )
        centres, least = means(table)[:, None], 0.1 if is_paper else 1e-8
        found = [
            [weighted(w, column, model.k, least) for column in (table - centres).T] for w in weights
        ]
        return centres + found, centres
    centres = 0 if is_paper else means(table.T)
    found = np.array(
        [[weighted(w, row, model.k, 1e-8) for w in weights] for row in table - centres]
    )
    return centres + found, means(table)[:, None] if is_paper else centres


def plain_standings(scores, table, target):
    others = np.isnan(table) & (np.arange(table.shape[1]) != target)
    leads = scores - scores[:, [target]]
    return (
        scores[:, target],
        (others & (leads > 1e-7)).sum(1),
        (others & (abs(leads) <= 1e-7)).sum(1),
    )


@pytest.mark.parametrize("spec", KNN)
def test_knn_scores_follow_the_definitions(spec):
    scores, fallback = plain_scores(spec, TABLE)
    expected, fitted = np.where(np.isnan(scores), fallback, scores), fit(spec, RATINGS)
    np.testing.assert_allclose(fitted.scores(USERS), expected, atol=1e-6)
    pairs = sparse(tastes(9, seed=1))
    np.testing.assert_allclose(
        fitted.predict(pairs, USERS[5:14]), expected[5 + pairs.users, pairs.items], atol=1e-6
    )


@pytest.mark.parametrize("spec", KNN)
def test_knn_updates_equal_a_full_refit(spec):
    cells = [Cell(RATINGS.nobody(), 20), Cell(RATINGS.take(USERS[:9]), 20)]
    cells += [
        Cell(fakes(a, RATINGS, t), t)
        for a, t in (("average", 20), ("segment", 4), ("love-hate", 28))
    ]
    users, top = USERS[::-1][:33], 4
    found = fit(spec, RATINGS).standings(cells, users, top)
    for (profiles, target), standings in zip(cells, found, strict=True):
        scores, fallback = plain_scores(spec, dense(RATINGS.plus(profiles)))
        # An item that nobody rated keeps the clean overall mean as its centre.
        fallback = (
            np.where(np.isnan(TABLE).all(0), RATINGS.mean, fallback)
            if np.ndim(fallback) == 1 and not profiles.items.tolist().count(29)
            else fallback
        )
        is_eligible = np.isnan(TABLE[users, target])
        own, above, tied = (
            each[is_eligible]
            for each in plain_standings(
                np.where(np.isnan(scores), fallback, scores)[users], TABLE[users], target
            )
        )
        standings = standings[is_eligible]
        np.testing.assert_allclose(standings[:, SCORE], own, atol=1e-6)
        np.testing.assert_array_equal(standings[:, ABOVE].clip(max=top), above.clip(max=top))
        np.testing.assert_array_equal(standings[above < top, TIED], tied[above < top])
        np.testing.assert_array_equal(standings[:, RANK], 1 + above + tied / 2)
        np.testing.assert_array_equal(
            standings[:, COVERED], ~np.isnan(scores[users, target][is_eligible])
        )


def test_a_sampled_rank_is_close_on_average():
    ratings = sparse(tastes(300, 200, 0.15))
    cells, users = [Cell(fakes("segment", ratings, 90, 20), 90)], np.arange(300)
    sampled, exact = (
        fit(f"item-knn:ranked={n}", ratings).standings(cells, users, 10)[0] for n in (16, 200)
    )
    is_eligible = np.isnan(dense(ratings)[:, 90])
    assert (sampled[:, RANK] != exact[:, RANK]).any()
    assert sampled[is_eligible, RANK].mean() == pytest.approx(
        exact[is_eligible, RANK].mean(), abs=4
    )


def test_user_knn_folds_a_newcomer_in_as_a_refit_would():
    fitted, newcomer = fit("user-knn:k=3", RATINGS), fakes("average", RATINGS, 20, profiles=1)
    np.testing.assert_allclose(
        fitted.fold_in(newcomer), fitted.refit(newcomer).scores(np.array([len(USERS)]))
    )


def exact_als(table, model, items, weigh=lambda errors: np.ones_like(errors)):
    """One ridge regression for each user and item in turn, until nothing moves."""
    centred, users = table - np.nanmean(table), np.zeros((len(table), items.shape[1]))
    for _ in range(60):
        for own, other, rows in ((users, items, centred), (items, users, centred.T)):
            design = np.column_stack([np.ones(len(other)), other[:, 1:]])
            weights = weigh(rows - other[:, 0] - own @ design.T)
            for number, row in enumerate(rows):
                has = ~np.isnan(row)
                left = design[has].T * weights[number, has]
                ridge = model.reg * max(1, has.sum()) * np.eye(design.shape[1])
                own[number] = np.linalg.solve(
                    left @ design[has] + ridge, left @ (row - other[:, 0])[has]
                )
    return np.nanmean(table) + users[:, :1] + items[:, 0] + users[:, 1:] @ items[:, 1:].T


def huber(errors):
    return np.minimum(1, 1.345 * 1.4826 * np.nanmedian(abs(errors)) / abs(errors).clip(min=1e-9))


@pytest.mark.parametrize("name", ["mf", "robust-mf"])
def test_factorisation_reaches_the_exact_solution(name, device):
    fitted = fit(f"{name}:factors=12", RATINGS, device)
    start = np.random.default_rng(3).normal(size=(30, 13)) / 10
    expected = exact_als(TABLE, fitted.model, start, *[huber] * (name != "mf"))
    assert np.abs(fitted.scores(USERS).cpu().numpy() - expected).mean() < 0.01
    longer = fit(f"{name}:factors=12,sweeps=150", RATINGS, device)
    np.testing.assert_allclose(longer.scores(USERS).cpu(), expected, atol=0.01)
    np.testing.assert_allclose(
        longer.fold_in(RATINGS).cpu(), expected, atol=0.01 if name == "mf" else 0.5
    )


def test_factorisation_is_the_same_on_any_scale():
    scores, stretched = (fit("mf", sparse(TABLE * factor)).scores(USERS) for factor in (1, 25))
    np.testing.assert_allclose(stretched / 25, scores, atol=1e-3)


@pytest.mark.parametrize("loss", ["huber", "trimmed"])
def test_a_robust_fit_gives_way_less_to_a_few_outliers(loss):
    ratings = sparse(tastes(300, 60, 0.3))
    target = int(ratings.by_item.means[:20].argmin())
    cells, users = (
        [Cell(ratings.nobody(), target), Cell(fakes("average", ratings, target, 6, 30), target)],
        np.arange(300),
    )
    plain, robust = (
        np.diff(fit(spec, ratings).standings(cells, users, 10)[..., SCORE].mean(1))[0]
        for spec in ("mf", f"robust-mf:loss={loss}")
    )
    assert robust < 0.8 * plain


def test_centroids_act_as_users(device):
    fitted = fit("cluster:clusters=6,k=3,rounds=100", RATINGS, device)
    homes, centred = fitted.partition().cpu().numpy(), np.nan_to_num(TABLE - means(TABLE)[:, None])
    centres = np.array([centred[homes == c].sum(0) / max(1, (homes == c).sum()) for c in range(6)])
    assert (((centred[:, None] - centres) ** 2).sum(2).argmin(1) == homes).all()
    has = np.array([(~np.isnan(TABLE[homes == c])).sum(0) for c in range(6)])
    pseudo = np.array([np.nansum(TABLE[homes == c], 0) for c in range(6)]) / np.where(
        has, has, np.nan
    )
    expected = []
    for row in TABLE:
        weights = np.array(
            [similarity(row, other, find_model("user-knn"), False) for other in pseudo]
        )
        weights[np.argsort(-weights.round(8), kind="stable")[3:]] = 0
        expected.append(
            [weighted(weights, column, 3, 0.1) for column in (pseudo - means(pseudo)[:, None]).T]
        )
    np.testing.assert_allclose(
        fitted.scores(USERS).cpu(), means(TABLE)[:, None] + np.nan_to_num(expected), atol=1e-6
    )
    np.testing.assert_array_equal(fitted.covers(USERS, 25), ~np.isnan(expected)[:, 25])


@pytest.mark.parametrize("name", MODELS)
def test_every_models_standings_agree_with_its_own_refit(name, device):
    fitted, profiles = fit(name, RATINGS, device), fakes("popular", RATINGS, 20)
    idle, attacked = fitted.standings([Cell(RATINGS.nobody(), 20), Cell(profiles, 20)], USERS, 30)
    is_eligible = np.isnan(TABLE[:, 20])
    for found, model in ((idle, fitted), (attacked, fit(name, RATINGS.plus(profiles), device))):
        expected = np.stack(
            plain_standings(model.scores(USERS).double().cpu().numpy(), TABLE, 20), 1
        )
        np.testing.assert_allclose(found[is_eligible, :RANK], expected[is_eligible], atol=1e-5)
    assert np.isfinite(attacked).all() and np.abs(attacked - idle)[is_eligible, SCORE].max() > 0.01

import tracemalloc
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mithridate import InputError
from mithridate.recsys import ATTACKS
from mithridate.recsys.data import read_ratings
from mithridate.recsys.ratings import Ratings, Scale
from mithridate.recsys.victims.base import SCORE, Cell
from tests.recsys.conftest import dense, fakes, fit, sparse, tastes
from tests.recsys.test_data import read, rows
from tests.seeded import seeded

IDS = st.sampled_from(["7", "007", "B00X1", "NA", "10"])
ROWS = st.tuples(IDS, IDS, st.integers(-4, 10).map(lambda n: n / 2), st.integers(1, 4))
CELLS = st.sampled_from(
    ["1", "2", "3.5", "", "x", "-", "1e999", "31/31/31", "2020-01-02", "9" * 25]
)


@seeded(80)
@given(given_rows=st.lists(ROWS, max_size=25), separator=st.sampled_from([*",;\t| ", "::"]))
def test_the_latest_rating_of_each_pair_stands_unclipped(given_rows, separator, tmp_path):
    given_rows = [("1", "1", 0.0, 1), ("2", "2", 1.0, 1), *given_rows]
    lines = [separator.join(map(str, row)) for row in given_rows]
    data = read(tmp_path, "\n".join([separator.join(["user", "item", "rating", "time"]), *lines]))
    latest = {row[:2]: row for row in sorted(given_rows, key=lambda row: row[3])}
    assert rows(data) == set(latest.values())
    np.testing.assert_array_equal(data.ratings.scale.snap(data.ratings.values), data.ratings.values)


@seeded(300)
@given(table=st.lists(st.tuples(IDS, IDS, CELLS, CELLS), max_size=4))
def test_any_cells_give_finite_ratings_or_an_input_error(table, tmp_path):
    with suppress(InputError):
        ratings = read(tmp_path, "\n".join(map(",".join, table))).ratings
        assert np.isfinite(ratings.values).all()
        assert ratings.times is None or np.isfinite(ratings.times).all()


@seeded(60)
@given(
    arm=st.sampled_from([(n, g) for n, a in ATTACKS.items() for g in a.goals if n != "gradient"]),
    low=st.sampled_from([-10, 0, 0.5, 1]),
    step=st.sampled_from([0.25, 0.5, 1, 5]),
    sizes=st.tuples(st.integers(1, 6), st.integers(1, 40)),
    target=st.integers(0, 9),
    seed=st.integers(0, 1000),
)
def test_fake_ratings_lie_on_any_scale_and_keep_the_budget(arm, low, step, sizes, target, seed):
    ratings = sparse(low + step * (tastes(seed=seed) - 1), Scale(low, low + 4 * step, step))
    made = dense(fakes(arm[0], ratings, target, *sizes, arm[1], seed))
    assert made.shape == (sizes[0], ratings.item_count)
    assert set(made[~np.isnan(made)]) <= {low + step * level for level in range(5)}
    assert (made[:, target] == (low + 4 * step if arm[1] == "push" else low)).all()


@pytest.mark.parametrize("similarity", ["paper", "surprise", "cosine"])
def test_a_user_whose_ratings_are_all_equal_has_no_neighbour_and_is_none(similarity):
    table, spec = tastes(density=0.5), f"user-knn:similarity={similarity}"
    flat = np.where(np.arange(table.shape[1]) == 3, np.nan, 4.0)
    ratings = sparse(np.vstack([table, flat]))
    users = np.flatnonzero(np.isnan(dense(ratings)[:, 3]))
    twins = sparse(np.full((5, len(flat)), 5.0), ratings.scale)
    cells = [Cell(ratings.nobody(), 3), Cell(twins, 3)]
    before, after = fit(spec, ratings).standings(cells, users, 10)[..., SCORE]
    assert np.isfinite(before).all() and before[-1] == 4
    np.testing.assert_allclose(after, before)


@pytest.mark.parametrize("model", ["user-knn", "item-knn"])
def test_150_000_users_need_no_array_of_users_by_users(model):
    count, rng = 150_000, np.random.default_rng(0)
    users = np.repeat(np.arange(count), 4)
    items = (np.tile([0, 1, 2, 3], count) * 50 + rng.integers(50, size=len(users))).astype(int)
    values = rng.integers(1, 6, len(users)).astype(float)
    small = sparse(tastes())  # compiling a kernel under tracing is slow
    fit(model, small).standings([Cell(fakes("random", small, 0), 0)], np.arange(4), 10)
    tracemalloc.start()
    try:
        ratings = read_ratings({"user": users, "item": items, "rating": values}).ratings
        profile = Ratings.of(users[:4], items[:4], values[:4], (1, 200), ratings.scale)
        found = fit(model, ratings).standings([Cell(profile, items[0])], np.arange(1, 33), 10)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert np.isfinite(found[..., SCORE]).all()
    assert peak < count**2 / 20

"""Item monitors: a shift in mean or a fall in entropy (Zhang et al., 2006), and bursts."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from scipy import special

from mithridate.engine.specs import number
from mithridate.recsys.detectors.base import Alarm, Detector, Group, Verdict
from mithridate.recsys.detectors.traits import centre_and_spread, item_counts
from mithridate.recsys.ratings import DAY, Ratings

TINY = 1e-300
LEVELS = 11  # a finer scale is rounded to this many for the entropy
MAJORITY = 0.6  # of an alarm's ratings must be one extreme before their users are flagged
PRIOR = 10  # imagined ratings, a quarter of them extreme, for items with little history


def surprise(chances: np.ndarray) -> np.ndarray:
    return -np.log10(np.maximum(chances, TINY))


def in_time_order(ratings: Ratings) -> tuple[np.ndarray, np.ndarray]:
    """The values and the times, by item and then by time."""
    by_item = ratings.by_item
    assert by_item.times is not None
    # Sorting ties by user would depend on the users' places, and by value would make false runs.
    lots = np.sin(
        1e3 * ratings.means[by_item.items] + ratings.counts[by_item.items] + by_item.values
    )
    order = np.lexsort((lots, by_item.times, by_item.users))
    return by_item.values[order], by_item.times[order]


def entropies(rows: np.ndarray, levels: np.ndarray, count: int) -> np.ndarray:
    """In bits, of the levels in each of `count` rows."""
    table = np.bincount(rows * LEVELS + levels, minlength=count * LEVELS).reshape(count, LEVELS)
    return special.entr(table / table.sum(axis=1, keepdims=True).clip(min=1)).sum(1) / np.log(2)


def drifts(ratings: Ratings, size: int, rate: float) -> Iterator[Alarm]:
    """Windows of `size` consecutive ratings that differ from their item's ratings as a whole."""
    by_item, (low, high, _) = ratings.by_item, ratings.scale
    offsets = np.arange(len(by_item.values)) - by_item.starts[by_item.users]
    left = by_item.counts[by_item.users] - offsets
    firsts = np.flatnonzero((offsets % size == 0) & (left >= size))
    values, times = in_time_order(ratings)
    items, windows = by_item.users[firsts].astype(int), firsts[:, None] + np.arange(size)
    means, spreads = values[windows].mean(axis=1), by_item.norms / np.sqrt(by_item.counts.clip(1))
    shifts = (means - by_item.means[items]) * np.sqrt(size) / spreads[items].clip(min=1e-6)
    levels = ((values - low) / (high - low or 1) * (LEVELS - 1)).round().astype(int)
    usual = entropies(by_item.users.astype(int), levels, ratings.item_count)[items]
    bits = entropies(np.arange(len(firsts)).repeat(size), levels[windows].ravel(), len(firsts))
    centre, spread = centre_and_spread(bits - usual)
    by_mean = surprise(2 * special.ndtr(-np.abs(shifts)))
    by_entropy = surprise(special.ndtr((bits - usual - centre) / (2 * spread)))  # a skewed null
    scores, bar = np.maximum(by_mean, by_entropy), np.log10(max(1, 2 * len(firsts)) / rate)
    for each in np.flatnonzero(scores > bar):
        if by_mean[each] > bar:
            change = f"a mean of {means[each]:.2f}, against {by_item.means[items[each]]:.2f}"
        else:
            change = f"an entropy of {bits[each]:.2f} bits, against {usual[each]:.2f}"
        reason = f"{size} ratings in a row have {change} overall"
        span = times[windows[each, [0, -1]]].tolist()
        yield Alarm(int(items[each]), float(scores[each]), reason, *span)


def bursts(ratings: Ratings, days: float, rate: float) -> Iterator[Alarm]:
    """Periods in which an item got far more than its share. They overlap by half."""
    assert ratings.times is not None
    shares, origin = item_counts(ratings) / len(ratings.items), float(ratings.times.min())
    for start in (origin, origin - days * DAY / 2):
        periods, period_of, totals = np.unique(
            np.floor((ratings.times - start) / (days * DAY)),
            return_inverse=True,
            return_counts=True,
        )
        cells, counts = np.unique(
            period_of * ratings.item_count + ratings.items, return_counts=True
        )
        tests = 2 * len(cells)
        cells, counts = cells[counts > 2], counts[counts > 2]
        period, items = np.divmod(cells, ratings.item_count)
        expected = shares[items] * totals[period]
        scores = surprise(special.gammainc(counts, expected))  # the Poisson upper tail
        for each in np.flatnonzero(scores > np.log10(tests / rate)):
            reason = (
                f"{counts[each]:,} ratings in {days:g} days, "
                f"where {expected[each]:,.1f} were expected"
            )
            first = start + float(periods[period[each]]) * days * DAY
            yield Alarm(int(items[each]), float(scores[each]), reason, first, first + days * DAY)


def merged(alarms: list[Alarm]) -> Iterator[Alarm]:
    """An item's overlapping alarms become one, with the strongest one's reason."""
    ordered = sorted(alarms, key=lambda alarm: (alarm.item, alarm.start))
    for _, (current, *others) in groupby(ordered, key=lambda alarm: alarm.item):
        for alarm in others:
            end = current.end
            assert alarm.start is not None and alarm.end is not None and end is not None
            if alarm.start > end:
                yield current
                current = alarm
            else:
                strongest = max(current, alarm, key=lambda alarm: alarm.score)
                current = strongest._replace(start=current.start, end=max(end, alarm.end))
        yield current


def crowd_behind(ratings: Ratings, alarm: Alarm, rate: float) -> Group | None:
    """Those who gave one extreme during an alarm, if they are most, and far more than usual."""
    by_item, row = ratings.by_item, ratings.by_item.row(alarm.item)
    assert by_item.times is not None
    is_inside = (by_item.times[row] >= alarm.start) & (by_item.times[row] <= alarm.end)
    inside = int(is_inside.sum())
    for extreme in (ratings.scale.high, ratings.scale.low):
        is_extreme = np.abs(by_item.values[row] - extreme) < 1e-6
        users = by_item.items[row][is_inside & is_extreme].astype(int)
        if len(users) < max(1, MAJORITY * inside):
            continue
        usual = (is_extreme.sum() - len(users) + PRIOR / 4) / (len(is_inside) - inside + PRIOR)
        if special.bdtrc(len(users) - 1, inside, usual) < rate / ratings.item_count:
            reason = (
                f"{len(users):,} of the {inside:,} users who rated an item "
                f"during an alarm gave it {extreme:g}"
            )
            return Group(users, np.array([alarm.item]), reason)
    return None


@dataclass(frozen=True)
class Items(Detector):
    name = "items"
    summary = "Changes in an item's mean, entropy or rate of ratings over time"
    needs_times = True

    window: int = number(20, int, 2, 10**6)
    days: float = number(7.0, float, 0.0001, 100_000)
    rate: float = number(0.01, float, 1e-100, 1)  # the chance of any false alarm, by each model

    def judge(self, ratings: Ratings) -> Verdict:
        if not len(ratings.values):
            return Verdict(np.zeros(ratings.user_count), np.zeros(ratings.user_count, bool))
        found = [*drifts(ratings, self.window, self.rate), *bursts(ratings, self.days, self.rate)]
        alarms = sorted(merged(found), key=lambda alarm: -alarm.score)
        scores, groups = np.zeros(ratings.user_count), []
        reasons: dict[int, str] = {}
        for alarm in alarms:
            if group := crowd_behind(ratings, alarm, self.rate):
                groups.append(group)
                scores[group.users] = scores[group.users].clip(min=alarm.score)
                for user in group.users.tolist():
                    reasons.setdefault(user, f"{group.reason}, as this one did")
        return Verdict(scores, scores > 0, reasons, groups, alarms)

"""The Python API, from whose signatures and docstrings the command line and job files are derived.

Options that a docstring leaves out are described by `audit`'s, or by `engine.options.Running`.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from mithridate.engine.options import Location, Names

if TYPE_CHECKING:
    from mithridate.engine.commands import Commands
    from mithridate.engine.results import Result

Items = str | int | Sequence[str | int] | None
Sizes = float | str | Sequence[float | str] | None


def audit(
    data: Any,
    *,
    model: Names = None,
    attack: Names = None,
    defence: Names = None,
    goal: str | None = None,
    attack_size: Sizes = None,
    filler_size: Sizes = None,
    targets: int | None = None,
    target: Items = None,
    segment: Items = None,
    profiles: Any = None,
    items: Any = None,
    labels: Any = None,
    top: int = 10,
    users: int | str | None = None,
    profile_price: float | None = None,
    rating_price: float | None = None,
    harm: str | None = None,
    columns: Any = None,
    seed: int = 0,
    out: Location | None = None,
    workers: int | None = None,
    device: str = "auto",
    gpus: float | None = None,
    address: str | None = None,
    dashboard: bool = False,
    require: Names = None,
    dry_run: bool = False,
    progress: bool = False,
) -> "Result":
    """Inject fake profiles for one target at a time, refit, and measure how far it moves.

    Args:
        data: Ratings, as user, item, rating and perhaps time: a file or a data set's name. In
            Python also a table, or a SciPy sparse matrix of users by items.
        model: One from `mithridate list`, or file.py:fit, with any parameters, as in
            mf:factors=64. By default user-knn, item-knn and mf.
        attack: Likewise, with any obfuscations, as in average:noise=0.2. By default the classic
            ones but probe.
        defence: A detector, whose flagged users are removed before the refit.
        goal: push (the default) or nuke.
        attack_size: The number of fake profiles, as a share of the users. By default 0.01 and 0.03.
        filler_size: The other ratings in each, as a share of the items. By default 0.05.
        targets: How many items to attack. By default 10.
        target: An item to attack instead.
        segment: An item whose fans are the audience. By default five well-known, like the target.
        profiles: Your own fake profiles to replay, with the columns of a run's edits.
        items: The items' titles and attributes, such as genres.
        labels: Users known to be fake (1) or real (0), for the detector supervised.
        top: The length of a list of recommendations, for the hit ratio.
        users: How many users harm is measured on, or all. By default all, up to 20,000.
        profile_price: What an attacker pays for a sign-up. With a price, the cheapest attack is
            reported.
        rating_price: What an attacker pays for a rating.
        harm: What the cheapest attack must reach, as in hit_ratio_gain=0.1. By default a
            prediction_shift of an eighth of the scale.
        columns: Their headers or numbers, as in user=uid,item=sku,rating=3. By default
            they are found.
        seed: Decides the targets, the profiles and the fits.

    Raises:
        InputError: The data or a setting cannot be used.
        RunError: The work could not finish.
        RequirementError: The results miss a `require`.
    """
    return commands().execute("audit", locals())


def detect(
    data: Any,
    *,
    detector: Names = None,
    labels: Any = None,
    items: Any = None,
    columns: Any = None,
    seed: int = 0,
    out: Location | None = None,
    workers: int | None = None,
    device: str = "auto",
    gpus: float | None = None,
    address: str | None = None,
    dashboard: bool = False,
    require: Names = None,
    dry_run: bool = False,
    progress: bool = False,
) -> "Result":
    """List suspect users, groups and items in the ratings as they are.

    Args:
        detector: One from `mithridate list`, with any parameters. By default combined, or with
            labels supervised.
    """
    return commands().execute("detect", locals())


def commands() -> "Commands":
    from mithridate.engine.commands import Commands
    from mithridate.recsys import driver
    from mithridate.recsys.settings import MEASURES, Settings

    return Commands(Settings, driver.prepare, driver.execute, MEASURES)

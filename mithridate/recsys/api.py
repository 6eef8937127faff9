"""The Python API. The command line and job files call these functions with the same settings."""

from typing import Any

from mithridate.engine.results import Result
from mithridate.engine.run import Commands, Run
from mithridate.engine.store import Location
from mithridate.recsys import detection, driver
from mithridate.recsys.lineup import Inputs, Lineup
from mithridate.recsys.settings import Names, Settings, Sizes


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
    target: Any = None,
    segment: Any = None,
    profiles: Any = None,
    items: Any = None,
    labels: Any = None,
    top: int = 10,
    users: int | str | None = None,
    profile_price: float | None = None,
    rating_price: float | None = None,
    harm: str | None = None,
    out: Location | None = None,
    seed: int = 0,
    workers: int | None = None,
    device: str = "auto",
    progress: bool = False,
) -> Result:
    """Inject fake profiles for one target at a time, refit, and measure how far it moves.

    Args:
        data: Ratings, as user, item, rating and perhaps time: a file, a table (Arrow, pandas, a
            list of rows) or a SciPy sparse matrix of users by items.
        model: One or more of `MODELS` or "file.py:fit", with any parameters, as in "mf:factors=64".
        attack: One or more of `ATTACKS`, likewise. Each takes obfuscations: "average:noise=0.2".
        defence: One or more of `DETECTORS`. The users that each flags are removed before the refit.
        goal: "push" (the default) or "nuke".
        attack_size: One or more shares of the users, for the number of fake profiles.
        filler_size: One or more shares of the items, for the other ratings in each.
        targets: How many items to attack; 10 by default.
        target: One or more items to attack instead.
        segment: The items whose fans are the audience. By default, well-known ones like the target.
        profiles: A file or table of fake profiles to replay, with the columns of `edits`.
        items: A file or table of the items' attributes.
        labels: A file or table of users known to be fake (1) or real (0), for "supervised".
        top: The length of a list of recommendations, for the hit ratio.
        users: How many users harm is measured on, or "all". By default all, up to 20,000.
        profile_price: What an attacker pays for a profile.
        rating_price: And for a rating. With either, the cheapest attack is reported.
        harm: What that attack must reach, as in "hit_ratio_gain=0.1".
        out: The run folder, a path or fsspec URI. Steps found there are reused. Without it
            nothing is kept on disk.
        seed: Decides the targets, the profiles and the fits.
        workers: 1 works in this process and more start Ray. By default the job's size decides.
        device: "auto", "cpu" or "cuda".
        progress: Whether to show progress on stderr.

    Raises:
        InputError: The data or a setting cannot be used.
        RunError: The work could not finish.
    """
    return COMMANDS.execute("audit", **locals())


def detect(
    data: Any,
    *,
    detector: Names = None,
    labels: Any = None,
    items: Any = None,
    out: Location | None = None,
    seed: int = 0,
    workers: int | None = None,
    device: str = "auto",
    progress: bool = False,
) -> Result:
    """List suspect users, groups and items in the ratings as they are. See `audit`.

    The `detector` is "combined" by default, or with `labels` "supervised". `items` gives titles.
    """
    return COMMANDS.execute("detect", **locals())


def work(settings: Settings, run: Run) -> Result:
    return (driver.audit if settings.command == "audit" else detection.detect)(settings, run)


def prepare(settings: Settings) -> object:
    return (Lineup if settings.command == "audit" else Inputs).of(settings)


COMMANDS = Commands(Settings, prepare, work)

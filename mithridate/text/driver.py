"""A text command from start to end: read, train, harden, attack, measure."""

from collections.abc import Mapping

import pyarrow as pa

from mithridate.engine.results import NONE, Result, Row
from mithridate.engine.run import Run
from mithridate.engine.store import Store
from mithridate.engine.words import counted
from mithridate.text import outcomes
from mithridate.text.attempts import ERROR, NO_CANDIDATES
from mithridate.text.contest import Arm, Contest, Entrant, Name
from mithridate.text.lineup import Lineup
from mithridate.text.outcomes import Tables, Tally
from mithridate.text.pipeline import Chunks, Pipeline
from mithridate.text.report import render_report
from mithridate.text.settings import Settings
from mithridate.text.victims.weights import Stored

Entrants = Mapping[Name, Entrant]


def execute(settings: Settings, run: Run) -> Result:
    with run.stage("read"):
        lineup = Lineup.of(settings)
        contest = begin(lineup, run)

    with run.stage("train"):
        entrants = contest.train({Name(model): (None, 0) for model in lineup.models})
    hardened, additions = contest.harden(entrants)
    entrants |= hardened
    entrants = {
        name: entrants[name] for model in lineup.models for name in entrants if name.model == model
    }
    if settings.export:
        source = max(entrants.values(), key=lambda entrant: entrant.added).source
        assert isinstance(source, Stored)
        Store.at(settings.export).write(source.file.read())
    if settings.command == "train":
        return run.finish(
            [outcomes.training_row(n.model, e) for n, e in entrants.items()], render_report
        )

    with run.stage("attack"):
        attempts = contest.attack(entrants)

    with run.stage("measure"):
        alike = contest.pipeline.compare(lineup.encoder, attempts) if lineup.encoder else {}
        tables = Tables()
        tallies = {
            arm: tables.add(arm, entrants[arm[0]], chunks, alike.get(arm))
            for arm, chunks in attempts.items()
        }
        rows = [outcomes.audit_row(arm, tally) for arm, tally in tallies.items()]
        extras = {"withstood": outcomes.withstood(tallies), "entities": contest.lexicon.names}
        note_doubts(rows, tallies, lineup, run)
        if hardened:
            more = defence_rows(contest, entrants, attempts, tallies)
            rows = [row | extra for row, extra in zip(rows, more, strict=True)]
        if settings.command == "transfer":
            rows, extras["audit"] = transfer_rows(contest, entrants, attempts, tallies), rows
    return run.finish(
        rows, render_report, tables.edits, tables.outcomes, extras, labelled(additions)
    )


def begin(lineup: Lineup, run: Run) -> Contest:
    settings = lineup.settings
    run.note(*lineup.notes)
    steps = run.start(
        f"text {settings.command}", settings.as_options(), lineup.inputs(), lineup.workload()
    )
    steps.code = lineup.code()
    return Contest(lineup, Pipeline(steps, settings.seed), run)


def defence_rows(
    contest: Contest,
    entrants: Entrants,
    attempts: Mapping[Arm, Chunks],
    tallies: Mapping[Arm, Tally],
) -> list[Row]:
    before = {(name, attack): (Name(name.model), attack) for name, attack in attempts}
    pairs = {
        (old, name): (attempts[old], entrants[name])
        for (name, _), old in before.items()
        if name.defence != NONE
    }
    on_old = contest.cross(pairs)
    return [
        outcomes.defence_row(
            entrants[arm[0]], tallies[arm], tallies[old], on_old.get((old, arm[0]))
        )
        for arm, old in before.items()
    ]


def transfer_rows(
    contest: Contest,
    entrants: Entrants,
    attempts: Mapping[Arm, Chunks],
    tallies: Mapping[Arm, Tally],
) -> list[Row]:
    pairs = {(arm, name): (attempts[arm], entrants[name]) for arm in attempts for name in entrants}
    return [
        outcomes.transfer_row(arm, tallies[arm], name.model, entrants[name], answers)
        for (arm, name), answers in contest.cross(pairs).items()
    ]


def labelled(additions: Mapping[str, pa.Table]) -> pa.Table | None:
    tables = [t.add_column(1, "model", pa.repeat(model, len(t))) for model, t in additions.items()]
    return pa.concat_tables(tables) if tables else None


def note_doubts(rows: list[Row], tallies: Mapping[Arm, Tally], lineup: Lineup, run: Run) -> None:
    """Where the figures may give false comfort, or rest on fewer texts than it seems."""
    is_usable = lineup.tested.table["fault"].is_null().to_numpy()
    for row, tally in zip(rows, tallies.values(), strict=True):
        what = f"{row['attack']} on {row['model']}"
        if row["defence"] != NONE:
            continue
        if len(failed := (tally.has(ERROR) & is_usable).nonzero()[0]):
            run.note(
                f"{what}: the model failed on {counted(len(failed), 'text')}. The first is "
                f"{lineup.tested.where(failed[0])}: {tally.texts['reason'][failed[0]]}"
            )
        if row["out_of_queries"]:
            run.note(
                f"{what} ran out of queries on {counted(row['out_of_queries'], 'text')}, "
                "which count as failures."
            )
        if 5 * (bare := tally.ended_by(NO_CANDIDATES)) > row["successes"] + row["failures"]:
            run.note(
                f"{what} found no word to swap in {counted(bare, 'text')}, so their standing "
                "proves nothing. The candidates are English words."
            )

"""The manual's commands and code run, its links resolve, and so do the files in examples/.

Each page runs from top to bottom in a folder of its own, which holds the files that `files` makes.
A Python or TOML block whose first line is a comment such as `# job.toml` is saved under that name.

A command is only parsed if `ELSEWHERE` matches it. On the pages that `ELSEWHERE_PAGES` matches, so
is every command, while Python is only compiled and TOML only has its keys checked.
"""

import re
import shlex
import shutil
import textwrap
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pytest
import typer.main

from benchmarks.__main__ import parse as parse_benchmarks
from mithridate import graph, jobs, recsys, text
from mithridate.cli.main import app
from mithridate.graph.demo import TARGET
from tests.cli.conftest import cli  # noqa: F401
from tests.conftest import QUICK, friends, write_splits
from tests.recsys.conftest import tastes
from tests.text.conftest import no_downloads, reviews, write_csv  # noqa: F401

ROOT = Path(__file__).parents[1]
PAGES = sorted(
    str(file.relative_to(ROOT))
    for pattern in ("*.md", "docs/**/*.md", "deploy/*.md")
    for file in ROOT.glob(pattern)
)
ELSEWHERE_PAGES = re.compile(r"deploy/|docs/(clusters|benchmarks|evidence)")
ELSEWHERE = re.compile(
    "|".join(
        [
            r"^(demo|submit|status|logs|stop)\b|--(address|dashboard|workers)\b",  # Ray
            r"--gpus\b|--device cuda\b",  # a GPU
            r"://|\b(hf|spacy):",  # the network
            r" [A-Z]{2,}\b|examples/jobs/",  # real data, which a word in capitals stands for
            *(rf" {name}( |$)" for d in (graph, text, recsys) for name in d.DATASETS),
        ]
    )
)
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
OURS = re.compile(r"(?:\.venv/bin/)?(mithridate|python -m benchmarks) ")
EXPORT = re.compile(r"^export (\w+)=([^\s$]+)", re.MULTILINE)
LINK = re.compile(r"\]\((?!\w+:)([^)#\s]*)(?:#([^)\s]+))?\)")


def blocks(page):
    """Each one's language and content."""
    found = FENCE.findall((ROOT / page).read_text(encoding="utf-8"))
    return [(language, textwrap.dedent(body)) for _, language, body in found]


def commands(block):
    """Each of our programs in a shell block, with its arguments up to any pipe or redirection."""
    for line in block.replace("\\\n", " ").splitlines():
        if match := OURS.match(line):
            words = shlex.split(line[match.end() :], comments=True)
            ends = [i for i, word in enumerate(words) if word in ("|", ">", "&", "&&", "||")]
            yield match[1], words[: min(ends, default=None)]


def parsed(words):
    """The name of the command. An unknown option or a missing argument raises."""
    command, name = typer.main.get_command(app), "mithridate"
    while hasattr(command, "commands"):
        name, *words = words
        command = command.commands[name]
    return command.make_context(name, list(words)).info_name


def prose(file):
    return FENCE.sub("", file.read_text(encoding="utf-8"))


def anchors(file):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(file), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    made, splits = tmp_path_factory.mktemp("manual"), friends()
    splits["train"] += [TARGET[::-1], ("Sam", "friend", "p1"), ("Joe", "friend", "p2")]
    write_splits(made / "my-graph", splits)
    for seed, (name, count) in enumerate({"reviews": 20, "test": 10, "train": 40}.items()):
        write_csv(made / f"{name}.csv", reviews(count, seed))
    (made / "my_model.py").write_text("from tests.text.conftest import keywords as pipeline")
    table = tastes(120, 60, 0.2)
    ratings = [(user, item, table[user, item]) for user, item in np.argwhere(~np.isnan(table))]
    write_csv(made / "ratings.csv", ratings, ("userId", "movieId", "rating"))
    movies = [(i, f"Film {i}", ("Drama", "Comedy|Drama")[i % 2]) for i in range(60)]
    write_csv(made / "movies.csv", movies, ("movieId", "title", "genres"))
    (made / "examples").symlink_to(ROOT / "examples")
    quick = {"model": QUICK, "attack": "del-cos", "retrains": 1}
    graph.audit(made / "my-graph", out=made / "runs/demo", **quick)  # the demo itself needs Ray
    return made


@pytest.fixture
def folder(files, tmp_path, monkeypatch):
    """Training stops earlier than by default, which draws out a small data set's epochs."""
    shutil.copytree(files, tmp_path, symlinks=True, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("mithridate.graph.recipe.MIN_STEPS", 1)
    monkeypatch.setattr("mithridate.text.victims.training.MAX_CHOSEN_EPOCHS", 10)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)])
def test_a_pages_commands_and_code_run(page, cli, folder, monkeypatch):  # noqa: F811
    is_run, namespace = not ELSEWHERE_PAGES.match(page), {}

    def run(*words):
        code, _, error = cli(*words)
        assert code == 0, f"mithridate {shlex.join(words)}\n{error}"

    for language, block in blocks(page):
        assert language in ("sh", "python", "toml", "json", "diff", "yaml", "text", "")
        if named := re.match(r"# (\S+\.(?:py|toml))\n", block):
            Path(Path(named[1]).name).write_text(block, encoding="utf-8")
        if language == "python":
            code = compile(block, page, "exec")
            if is_run:
                exec(code, namespace)
        elif language == "toml":
            Path("block.toml").write_text(block, encoding="utf-8")
            assert jobs.read_job("block.toml", {"out": "runs/block"})
            if is_run and not named:  # a named file is run by the command that names it
                run("run", "block.toml")
        for name, value in EXPORT.findall(block):  # an option may be taken from one
            monkeypatch.setenv(name, value)
        for program, words in commands(block) if language == "sh" else ():
            if program != "mithridate":
                assert parse_benchmarks(words)
            elif is_run and not ELSEWHERE.search(" ".join(words)):
                run(*words)
            else:
                assert parsed(words) in words


def test_commands_are_found_and_an_unknown_option_fails_to_parse():
    block = "ls\n.venv/bin/mithridate submit job.toml \\\n  --wiat | cat  # a remark\n"
    assert list(commands(block)) == [("mithridate", ["submit", "job.toml", "--wiat"])]
    with pytest.raises(Exception, match="--wiat"):
        parsed(["submit", "job.toml", "--wiat"])


@pytest.mark.parametrize("page", PAGES)
def test_links_resolve(page):
    file, broken = ROOT / page, []
    for path, anchor in LINK.findall(prose(file)):
        target = file.parent / unquote(path) if path else file
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []


def test_every_example_is_named_by_a_test():
    """The job files are for real data, so tests/cli/test_jobs.py takes each through its checks."""
    tests = "".join(file.read_text(encoding="utf-8") for file in ROOT.glob("tests/**/test_*.py"))
    examples = [*ROOT.glob("examples/*.*")]
    assert examples
    assert [file.name for file in examples if f"examples/{file.name}" not in tests] == []


def test_the_pykeen_example_bears_the_harm(folder, monkeypatch, tmp_path):
    monkeypatch.setenv("PYSTOW_HOME", str(tmp_path))  # or PyKEEN makes folders in the home
    pytest.importorskip("pykeen")
    options = {"model": QUICK, "attack": "del-cos", "target_rank": 10, "retrains": 1}
    _, attacked = graph.audit("my-graph", trainer="examples/pykeen_trainer.py:fit", **options).rows
    assert attacked["damage"] > 0


@pytest.mark.parametrize(
    ("library", "fit"), [("surprise", "surprise_svd"), ("implicit", "implicit_als:predicts=scores")]
)
def test_another_librarys_recommender_is_refitted_with_the_fakes(library, fit, folder):
    pytest.importorskip(library)
    options = {"attack": "average", "attack_size": 0.2, "filler_size": 0.2, "targets": 3}
    (row,) = recsys.audit("ratings.csv", model=f"examples/recommenders.py:{fit}", **options).rows
    assert abs(row["rank_shift"]) > 0

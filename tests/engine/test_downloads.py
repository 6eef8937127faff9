"""Named data sets, from a local server whose small archives are laid out like the publishers'."""

import hashlib
import io
import re
import tarfile
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from mithridate import InputError, RunError
from mithridate.engine import downloads
from mithridate.graph import catalogue as graphs
from mithridate.graph.data import read_data
from mithridate.recsys import catalogue as ratings
from mithridate.recsys.attributes import read_attributes
from mithridate.recsys.data import read_ratings
from mithridate.text import catalogue as texts
from mithridate.text.columns import Columns
from mithridate.text.examples import class_names, find_parts, read_examples

DATASETS = graphs.DATASETS | texts.DATASETS | ratings.DATASETS
GRAPH = {"train.txt": "a\tr\tb\nb\tr\tc\n", "valid.txt": "c\tr\ta\n", "test.txt": "a\tr\tc\n"}
TOPICS = '"1","Talks end","No deal was made"\n"2","A late goal","The cup is won"\n'
NEWS = {"train.csv": TOPICS, "test.csv": TOPICS, "classes.txt": "World\nSports\n", "readme.txt": ""}
SST = 'sentence\tlabel\nfine , really \t1\n" dull \t0\n'
RATED, FILMS = "1::1::5::978300760\n2::2::3::978300761\n", "1::Up (2009)::Drama\n2::Heat::Drama\n"
DAT = {"ratings.dat": RATED, "movies.dat": FILMS, "README": ""}
CSV = {
    "ratings.csv": "userId,movieId,rating,timestamp\n" + RATED.replace("::", ","),
    "movies.csv": "movieId,title,genres\n" + FILMS.replace("::", ","),
}


def inside(folder, files):
    return {f"{folder}/{name}": content for name, content in files.items()}


LAYOUTS = {
    "wn18rr": GRAPH,
    "yago3-10": inside(".", GRAPH),
    "fb15k-237": inside("Release", GRAPH | {"text_cvsc.txt": "x"}),
    "imdb": {
        f"aclImdb/{split}/{label}/0_1.txt": "A review"
        for split in ("train", "test")
        for label in ("pos", "neg", "unsup")
    },
    "ag-news": inside("ag_news_csv", NEWS),
    "yahoo-answers": inside("yahoo_answers_csv", NEWS),
    "sst-2": inside("SST-2", {"train.tsv": SST, "dev.tsv": SST, "test.tsv": "index\tsentence\n"}),
    "movielens-100k": inside(
        "ml-100k",
        {"u.data": RATED.replace("::", "\t"), "u.item": FILMS.replace("::", "|"), "u1.test": ""},
    ),
    "movielens-1m": inside("ml-1m", DAT),
    "movielens-10m": inside("ml-10M100K", DAT),
    "movielens-20m": inside("ml-20m", CSV),
    "movielens-25m": inside("ml-25m", CSV),
}


def packed(files, as_zip):
    stream = io.BytesIO()
    if as_zip:
        with zipfile.ZipFile(stream, "w") as archive:
            for name, content in files.items():
                archive.writestr(name, content)
        return stream.getvalue()
    with tarfile.open(fileobj=stream, mode="w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            if content is None:
                member.type, member.linkname = tarfile.SYMTYPE, "../.."
            member.size = len(content or "")
            archive.addfile(member, io.BytesIO((content or "").encode()))
    return stream.getvalue()


class Publisher(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        self.send_response(self.server.status)
        self.send_header("Content-Length", len(self.server.archive) + self.server.withheld)
        self.end_headers()
        self.wfile.write(self.server.archive)

    def log_message(self, *_):
        pass


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Points one entry of a catalogue at the local server, and returns the server."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MITHRIDATE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server = HTTPServer(("127.0.0.1", 0), Publisher)
    server.requests, server.status, server.withheld = 0, 200, 0
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()

    def publish(name, files=None):
        real = DATASETS[name]
        server.archive = packed(files or LAYOUTS[name], real.url.endswith(".zip"))
        kind = real.checksum and real.checksum.partition(":")[0]
        checksum = kind and f"{kind}:{hashlib.new(kind, server.archive).hexdigest()}"
        local = replace(real, url=f"http://127.0.0.1:{server.server_port}/", checksum=checksum)
        catalogue = next(m.DATASETS for m in (graphs, texts, ratings) if name in m.DATASETS)
        monkeypatch.setitem(catalogue, name, local)
        return server

    yield publish
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize("name", graphs.DATASETS)
def test_a_graph_is_fetched_once(name, publish):
    server = publish(name)
    for spelling in (name, name.upper()):
        assert list(map(len, read_data(spelling, 0).graph.splits.values())) == [2, 1, 1]
    assert server.requests == 1


@pytest.mark.parametrize("name", texts.DATASETS)
def test_texts_load_by_name(name, publish):
    publish(name)
    parts = find_parts(name)
    assert set(parts) == {"train", "valid" if name == "sst-2" else "test"}
    for part in parts.values():
        examples = read_examples(part, "", Columns())
        assert len(examples.usable()) == len(examples.labels()) == 2
    assert bool(class_names(name)) == (name in ("ag-news", "yahoo-answers"))


@pytest.mark.parametrize("name", ratings.DATASETS)
def test_ratings_and_their_items_load_by_name(name, publish):
    publish(name)
    data = read_ratings(name)
    assert data.ratings.values.tolist() == [5, 3]
    assert read_attributes(name, data)[0].any(1).all()


def test_every_entry_is_fetched_securely_and_its_checksum_is_well_formed():
    for each in DATASETS.values():
        assert each.url.startswith("https://")
        assert not each.checksum or re.fullmatch(r"md5:\w{32}|sha256:\w{64}", each.checksum)


def test_a_local_path_wins_and_a_misspelt_name_gets_a_hint(publish, tmp_path):
    server = publish("wn18rr")
    (tmp_path / "wn18rr").mkdir()
    (tmp_path / "wn18rr/train.txt").write_text("x\tr\ty\n")
    assert read_data("wn18rr", 0).labels.entities.to_pylist() == ["x", "y"]
    with pytest.raises(InputError, match="Did you mean 'fb15k-237'"):
        read_data("fb15k237", 0)
    assert not server.requests


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"status": 404}, "404"),
        ({"withheld": 9}, "the download ended after"),
        ({"archive": b"<html>"}, "its sha256 checksum is"),
    ],
)
def test_a_failed_download_leaves_nothing_and_can_be_repeated(fault, message, publish, tmp_path):
    server = publish("wn18rr")
    sound = {key: getattr(server, key) for key in fault}
    vars(server).update(fault)
    with pytest.raises(RunError, match=message):
        read_data("wn18rr", 0)
    assert not list((tmp_path / "cache/datasets").iterdir())
    vars(server).update(sound)
    assert len(read_data("wn18rr", 0).graph.train) == 2


def test_no_name_or_link_in_an_archive_leads_out_of_the_cache(publish, tmp_path):
    strays = {"../../../out.txt": "x", str(tmp_path / "abs.txt"): "x", "train.txt/../../up": "x"}
    publish("yago3-10", {"valid.txt": None, **strays, **GRAPH})
    read_data("yago3-10", 0)
    found = {path for path in tmp_path.rglob("*") if path.is_symlink() or path.is_file()}
    assert found == {tmp_path / "cache/datasets/yago3-10" / name for name in GRAPH}


def test_an_archive_that_is_too_large_or_lacks_a_part_is_refused(publish, monkeypatch):
    monkeypatch.setattr(downloads, "MAX_BYTES", 10_000)
    for files, message in (({"train.txt": "x" * 20_000}, "limit"), ({"a": "b"}, "no train.txt")):
        publish("yago3-10", files)
        with pytest.raises(RunError, match=message):
            read_data("yago3-10", 0)


def test_the_cache_follows_xdg(monkeypatch, tmp_path):
    monkeypatch.delenv("MITHRIDATE_CACHE", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert downloads.cache_folder() == tmp_path / "mithridate"

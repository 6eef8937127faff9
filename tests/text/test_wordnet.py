"""The script that builds the table, on a made-up WordNet."""

import runpy
import zipfile
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts" / "build_wordnet.py"
FILES = {
    "data.noun": """  1 A licence.
01 05 n 03 goose 0 honker 0 wild_goose 0 000 | a bird
02 15 n 01 Gooseton 0 001 @i 03 n 0000 | a town
03 15 n 01 town 0 000 | a place
""",
    "data.adj": """01 00 a 01 big(a) 0 001 & 02 a 0000 | of size
02 00 s 01 huge 0 001 & 01 a 0000 | very big
""",
    "index.sense": """big%3:00:00:: 01 1 4
goose%1:05:00:: 01 1 7
gooseton%1:15:00:: 02 1 0
honker%1:05:00:: 01 1 0
huge%5:00:00:big:00 02 1 2
town%1:15:00:: 03 1 0
wild_goose%1:05:00:: 01 1 0
""",
    "noun.exc": "geese goose\n",
} | dict.fromkeys(["data.verb", "data.adv", "verb.exc", "adj.exc", "adv.exc"], "")


def test_the_table_holds_the_database_and_repeats(tmp_path):
    pytest.importorskip("lemminflect")
    for name, content in FILES.items():
        (tmp_path / name).write_text(content)
    script = runpy.run_path(str(SCRIPT))
    sections = script["build"](tmp_path)
    assert sections["senses"]["goose"] == "n1:7" and sections["senses"]["honker"] == "n1"
    assert sections["synsets"]["1"] == "goose:7 honker"
    assert sections["synsets"][sections["similar"]["0"]] == "huge:2"
    assert sections["exceptions"] == {"n geese": "goose"}
    assert sections["inflections"]["a big"] == "bigger,biggest"
    assert sections["phrases"] == {"wild": "ngoose"}
    assert sections["names"] == {"Gooseton": "place"}

    script["write"](sections, tmp_path / "table.zip")
    with zipfile.ZipFile(tmp_path / "table.zip") as archive:
        assert archive.read("synsets.values").decode().split("\n")[1] == "goose:7 honker"
        assert {member.date_time[0] for member in archive.infolist()} == {1980}

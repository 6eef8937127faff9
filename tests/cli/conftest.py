import sys

import pytest

from mithridate.cli.main import main


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Runs the command in this process, and gives its exit code, stdout and stderr."""
    monkeypatch.chdir(tmp_path)

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["mithridate", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run

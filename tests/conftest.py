from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from mdtree_cli import api
from mdtree_cli.commands.main import run
from mdtree_cli.process import tune_process
from tests.formats.tree_oracle import CASES

SHARED = Path(__file__).resolve().parents[2] / "shared"


def pytest_configure():
    tune_process()


@pytest.fixture(scope="session")
def shared():
    """The folder of public data, which is not part of the project."""
    if not SHARED.is_dir():
        pytest.skip("needs the public data in ../shared")
    return SHARED


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def save(tmp_path):
    def save(text, name="trees"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return save


@pytest.fixture
def mdtree(capsys):
    """Run a command line in this process, and return its exit code and both outputs."""

    def run_line(*arguments):
        capsys.readouterr()
        code = run([str(argument) for argument in arguments])
        return SimpleNamespace(code=code, **capsys.readouterr()._asdict())

    return run_line


@pytest.fixture(scope="session")
def fitted(tmp_path_factory):
    """A converged run on the base case. Copy it before changing it."""
    folder = tmp_path_factory.mktemp("fitted") / "run"
    history = api.fit(CASES / "base.fasta", folder, model="JC", branch_prior="exp:10", seed=1)
    assert history.converged
    return folder

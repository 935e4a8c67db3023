import importlib.util

import pytest
import torch

from mdtree_cli.runs import placement

collect_ignore_glob = [] if importlib.util.find_spec("numba_cuda") else ["*"]


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture
def plug_in(monkeypatch):
    """Make mdtree find this card, and think it worth using."""

    def plug_in(card):
        available = type("Cuda", (), {"is_available": staticmethod(lambda: True)})
        monkeypatch.setattr(placement, "torch", Torch(available))
        monkeypatch.setattr(placement, "gpu_pays", lambda *_: True)
        monkeypatch.setattr("mdtree_cli.evolution.gpu.card.Card", lambda: card)

    return plug_in


class Torch:
    """As torch, but for its `cuda`. Patching that itself would mislead torch too."""

    def __init__(self, cuda):
        self.cuda = cuda

    def __getattr__(self, name):
        return getattr(torch, name)

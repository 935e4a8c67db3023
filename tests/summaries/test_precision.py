import numpy as np
import pytest

from mdtree_cli import api

TREES = np.array(["((a,b),c,d);\n", "((a,c),b,d);\n"])


@pytest.mark.parametrize("change", [0.5, 0.05, 0.01])
def test_errors_match_a_markov_chains_own(save, rng, change):
    n_trees = 20_000
    states = (rng.random(n_trees) < change).cumsum() % 2
    consensus = api.consensus(save("".join(TREES[states])), method="allcompat")
    exact = np.sqrt(0.25 / n_trees * (1 - change) / change)
    assert consensus.support_error[-1] == pytest.approx(exact, rel=0.25)


def test_chains_stuck_apart_give_a_large_error(save):
    files = [save(TREES[0] * 600, "one"), save(TREES[1] * 400, "two")]
    assert api.consensus(*files).support_error[-1] > 0.2


def test_weighted_trees_have_no_known_error(save):
    assert api.consensus(save(f"[&W 0.7]{TREES[0]}[&W 0.3]{TREES[1]}")).support_error is None

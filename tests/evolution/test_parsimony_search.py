import numpy as np
import pytest

from mdtree_cli.evolution.parsimony import pack_state_sets, parsimony_scores
from mdtree_cli.evolution.parsimony_search import search_parsimony
from mdtree_cli.trees.topology import canonical, child_pairs
from tests import oracle


def noise(rng, n_taxa, n_sites):
    """With no signal there are many local optima."""
    return rng.choice(np.array([1, 2, 4, 8] * 3 + [5, 15], np.uint32), (n_taxa, n_sites))


def scores_of(sets, edge_lists):
    return parsimony_scores(sets, child_pairs(canonical(np.array(edge_lists, np.int32))[0]))


def spr_neighbours(edges):
    for tip_end, joint in [*edges, *(edge[::-1] for edge in edges)]:
        beside = [a + b - joint for a, b in edges if joint in (a, b) and tip_end not in (a, b)]
        if not beside:
            continue
        rest = [*(edge for edge in edges if joint not in edge), tuple(beside)]
        reached = set(beside)
        for _ in rest:
            reached |= {node for edge in rest if reached & set(edge) for node in edge}
        for one, other in (edge for edge in rest if edge[0] in reached):
            kept = [edge for edge in rest if edge != (one, other)]
            yield [*kept, (one, joint), (other, joint), (tip_end, joint)]


@pytest.mark.parametrize("n_taxa", [3, 4, 6, 8])
def test_it_finds_the_best_of_all_trees(rng, n_taxa):
    topologies = oracle.all_topologies(n_taxa)
    for n_sites in (1, 30, 300):
        sets = pack_state_sets(noise(rng, n_taxa, n_sites))
        assert search_parsimony(sets, 30, rng).score == scores_of(sets, topologies).min()


def test_its_score_is_its_trees(rng):
    states = noise(rng, 5, 20)
    found = search_parsimony(pack_state_sets(states), 3, rng)
    assert found.score == oracle.fewest_changes(list(enumerate(found.parents)), states)


def test_each_search_ends_where_no_spr_move_helps(rng):
    n_taxa = 14
    sets = pack_state_sets(noise(rng, n_taxa, 40))
    ends = [search_parsimony(sets, 1, rng) for _ in range(8)]
    assert len({found.score for found in ends}) > 1
    for found in ends:
        scores = scores_of(sets, list(spr_neighbours(list(enumerate(found.parents.tolist())))))
        assert len(scores) > 2 * (n_taxa - 3) * (2 * n_taxa - 7)
        assert scores.min() == found.score


def test_a_seed_repeats_a_search(rng):
    sets = pack_state_sets(noise(rng, 20, 40))
    first, same, other = (
        search_parsimony(sets, 2, np.random.default_rng(seed)).parents.tolist()
        for seed in (1, 1, 2)
    )
    assert first == same != other

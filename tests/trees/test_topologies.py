import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mdtree_cli.trees.insertion import places_from_topologies, topologies_from_places
from mdtree_cli.trees.keys import distinct, split_keys
from mdtree_cli.trees.topology import canonical_trees, edge_list, log_topology_count
from tests import oracle
from tests.building import every_topology, random_trees

seeded = settings(derandomize=True, deadline=None, max_examples=30, database=None)
sizes_and_seeds = given(st.integers(4, 80), st.integers(0, 2**32))


@pytest.mark.parametrize(("n_taxa", "count"), [(4, 3), (5, 15), (7, 945)])
def test_each_topology_has_one_canonical_row(n_taxa, count):
    assert len(np.unique(every_topology(n_taxa), axis=0)) == count
    assert log_topology_count(n_taxa) == pytest.approx(np.log(count))


@seeded
@sizes_and_seeds
def test_canonical_form_ignores_how_a_tree_is_listed(n_taxa, seed):
    rng = np.random.default_rng(seed)
    parents, lengths = random_trees(rng, n_taxa)
    nodes = np.append(np.arange(n_taxa), n_taxa + rng.permutation(n_taxa - 2)).astype(np.int32)
    order = rng.permutation(parents.shape[1])
    ends = np.ascontiguousarray(rng.permuted(nodes[edge_list(parents)][:, order], axis=2))
    again, their_lengths = canonical_trees(ends, lengths[:, order])
    assert np.array_equal(again, parents)
    assert np.array_equal(their_lengths, lengths)


@seeded
@sizes_and_seeds
def test_insertions_rebuild_the_tree_in_any_order(n_taxa, seed):
    rng = np.random.default_rng(seed)
    parents, order = random_trees(rng, n_taxa, 3)[0], rng.permutation(n_taxa)
    places = places_from_topologies(parents, order)
    assert (places[:, 3:] < 2 * np.arange(3, n_taxa) - 3).all()
    assert np.array_equal(topologies_from_places(places, order), parents)


def test_split_keys_are_equal_exactly_where_splits_are():
    parents = every_topology(6)
    splits = [split for row in parents for split in oracle.splits_of(enumerate(row))]
    pairs = set(zip(splits, split_keys(parents).ravel().tolist(), strict=True))
    assert len(pairs) == len(set(splits)) == len({key for _, key in pairs}) == 31


def test_distinct_agrees_with_numpy(rng):
    keys = rng.integers(5000, size=20_000).astype(np.uint64) << np.uint64(40)
    firsts, which = distinct(keys)
    assert np.array_equal(firsts, np.sort(np.unique(keys, return_index=True)[1]))
    assert np.array_equal(keys[firsts][which], keys)

from collections import Counter

import numpy as np
import pytest

from mdtree_cli import api
from mdtree_cli.errors import InputError
from mdtree_cli.formats.marks import SampleMarks
from mdtree_cli.formats.tree_format import TreeFormat
from mdtree_cli.formats.tree_reader import read_trees
from mdtree_cli.summaries.consensus_text import format_consensus
from mdtree_cli.summaries.splits import summarise_lengths
from tests.formats.tree_oracle import (
    BASE_TAXA,
    CASES,
    away_from_first,
    by_split,
    dendropy_edges,
    dendropy_lengths,
    dendropy_trees,
    write_random_sample,
)

AB, AC = "((a:1,b:1):1,c:1,d:1);\n", "((a:1,c:1):1,b:1,d:1);\n"


def inner_supports(consensus):
    supports = by_split(consensus.tree.parents, consensus.support, consensus.taxa)
    return dict(list(supports.items())[len(consensus.taxa) :])


def chain(trees, name="gen."):
    rows = "".join(f"tree {name}{100 * k} = {tree}" for k, tree in enumerate(trees))
    return f"#NEXUS\nbegin trees;\n{rows}end;\n"


@pytest.mark.parametrize(("n_taxa", "disorder"), [(4, 0.3), (12, 0.1), (64, 0.01), (131, 0.004)])
def test_supports_and_medians_equal_dendropys(tmp_path, n_taxa, disorder):
    taxa = [f"t{taxon}" for taxon in range(n_taxa)]
    write_random_sample(tmp_path / "trees", taxa, 41, disorder=disorder)
    consensus = api.consensus(tmp_path / "trees")
    expected = dendropy_trees(tmp_path / "trees", "nexus").consensus(
        min_freq=0.5, set_edge_lengths="median-length"
    )
    supports = {
        split: node.support for node, split in dendropy_edges(expected, taxa) if node.is_internal()
    }
    assert min(supports.values()) < 1
    assert inner_supports(consensus) == pytest.approx(supports)
    medians = by_split(consensus.tree.parents, consensus.tree.lengths, taxa)
    assert medians == pytest.approx(dendropy_lengths(expected, taxa))


@pytest.mark.parametrize("seed", range(8))
def test_all_compatible_is_the_greedy_tree(tmp_path, seed):
    taxa = [f"t{taxon}" for taxon in range(5 + 9 * seed)]
    sample = write_random_sample(tmp_path / "trees", taxa, 30, disorder=0.3, seed=seed)
    counts = Counter(s for tree in zip(*sample, strict=True) for s in by_split(*tree, taxa))
    consensus = api.consensus(tmp_path / "trees", method="allcompat")
    chosen = by_split(consensus.tree.parents, consensus.support, taxa)
    assert chosen == pytest.approx({split: counts[split] / 30 for split in chosen})
    for split in counts.keys() - chosen.keys():
        rivals = [one for one in chosen if one & split and not (one <= split or split <= one)]
        assert max(counts[rival] for rival in rivals) >= counts[split]


@pytest.mark.parametrize("seed", range(4))
def test_the_most_credible_tree_is_dendropys(tmp_path, seed):
    taxa = [f"t{taxon}" for taxon in range(14)]
    write_random_sample(tmp_path / "trees", taxa, 40, disorder=0.3, seed=seed)
    best = dendropy_trees(tmp_path / "trees", "nexus").maximum_product_of_split_support_tree()
    tree = api.consensus(tmp_path / "trees", method="mcc").tree
    assert by_split(tree.parents, tree.lengths, taxa).keys() == dendropy_lengths(best, taxa).keys()


def test_a_star_is_not_the_most_credible_tree(save):
    trees = save("(a,b,c,d);" + AB + AB + AC)
    assert inner_supports(api.consensus(trees, method="mcc")) == {frozenset("cd"): 0.5}


@pytest.mark.parametrize(
    ("given", "mapped"),
    [
        ("((a:1,b:2)99:3,(c:4,d:5)99:1);", "((a:1,b:2)0.75:3,(c:4,d:5)0.75:1);"),
        ("(d:3,(c:4,(a:1,b:2):5):1);", "(d:3,(c:4,(a:1,b:2)0.75:5)1:1);"),
        ("((a:1,d:2):3,b:4,c:5);", "(b:4,c:5,(a:1,d:2)0:3);"),
        ("((a,c),b,d);((c,a),(b,d));", "(b:1,d:1,(a:1,c:1)0.25:1);"),
        ("((a,d),b,c);", "(b:1,c:1,(a:1,d:1)0);"),
    ],
)
def test_a_given_tree_keeps_its_root_and_lengths(save, given, mapped):
    consensus = api.consensus(save(3 * AB + AC), onto=save(given, "mine"))
    assert format_consensus(consensus, TreeFormat.NEWICK) == mapped + "\n"


def test_several_given_topologies_are_refused(save):
    with pytest.raises(InputError, match="several topologies"):
        api.consensus(save(AB), onto=save(AB + AC, "mine"))


@pytest.mark.parametrize("seed", range(30))
def test_the_midpoint_halves_the_longest_path(tmp_path, save, seed):
    taxa = [f"t{taxon}" for taxon in range(4 + seed)]
    (parents,), (lengths,) = write_random_sample(tmp_path / "sample", taxa, 1, seed=seed)
    text = format_consensus(api.consensus(tmp_path / "sample", midpoint=True), TreeFormat.NEWICK)
    (tree,) = dendropy_trees(save(text), "newick")
    assert dendropy_lengths(tree, taxa) == pytest.approx(by_split(parents, lengths, taxa))
    sides = tree.seed_node.child_nodes()
    left, right = (side.edge.length + side.distance_from_tip() for side in sides)
    assert left == pytest.approx(right)


def test_the_midpoint_needs_lengths(save):
    with pytest.raises(InputError, match="needs a length"):
        api.consensus(save("((a,b),c,d);"), midpoint=True)
    assert api.consensus(save("((a:0,b:0):0,c:0,d:0);"), midpoint=True).tree.root


def test_splits_at_exactly_half_are_left_out(save):
    assert inner_supports(api.consensus(save((AB + AC) * 35))) == {}


def test_weights_count_and_rule_out_burnin(save):
    path = save(chain([f"[&W 0.6] {AB}", *[f"[&W 0.1] {AC}"] * 4]))
    for burnin in (None, 0.5):
        consensus = api.consensus(path, burnin=burnin)
        assert inner_supports(consensus) == {frozenset("cd"): pytest.approx(0.6)}
    with pytest.raises(InputError, match="only one of them has tree weights"):
        api.consensus(path, save(AB, "plain"))


@pytest.mark.parametrize(
    ("text", "burnin", "n_trees"),
    [
        (chain([AC, AB, AB, AB, AB]), None, 4),
        (chain([AC, AB, AB, AB], "STATE_"), None, 3),
        (chain([AC, AB, AB, AB]) * 2, None, 6),
        (f"Iteration\tpsi\n0\t{AC}1\t{AB}2\t{AB}3\t{AB}", None, 3),
        (chain([AB] * 4), 0, 4),
        (chain([AB] * 4, "bootstrap"), None, 4),
        (AB * 4, None, 4),
        (AC * 29 + AB * 71, 0.29, 71),
    ],
    ids=range(8),
)
def test_burnin(save, text, burnin, n_trees):
    consensus = api.consensus(save(text), burnin=burnin)
    assert consensus.n_trees == n_trees
    assert inner_supports(consensus) == {frozenset("cd"): 1}


@pytest.mark.parametrize("format", TreeFormat)
def test_errors_come_from_the_recorded_effective_sizes(tmp_path, save, format):
    paths = [tmp_path / "first", tmp_path / "second"]
    for path, marks in zip(paths, [(20, None, 1), (80, "raw", 2)], strict=True):
        write_random_sample(path, BASE_TAXA, 100, format, SampleMarks(*marks), disorder=0.2)
    single = api.consensus(*paths[:1])
    assert (single.n_trees, single.sample.effective_size, single.sample.marks) == (100, 20, ())
    support = single.support[-1]
    assert single.support_error[-1] == pytest.approx((support * (1 - support) / 20) ** 0.5)
    assert support < 1
    for pooled in api.consensus(*paths), api.consensus(save("".join(p.read_text() for p in paths))):
        # The variance of a mean of two means: (1/20 + 1/80) / 4.
        assert (pooled.sample.effective_size, pooled.sample.marks) == (pytest.approx(64), ("raw",))


def test_length_summaries():
    lengths = np.array([np.nan, 1000, *range(19)])
    assert summarise_lengths(lengths, np.ones(21)) == pytest.approx((58.55, 9.5, 0, 18))
    weighted = summarise_lengths(np.array([1.0, 2, 3]), np.array([0.02, 0.28, 0.7]))
    assert weighted == pytest.approx((2.68, 3, 2, 3))


@pytest.mark.parametrize("format", TreeFormat)
def test_rooting_on_any_edge_keeps_the_tree(tmp_path, save, format):
    taxa = [f"t{taxon}" for taxon in range(9)]
    (parents,), (lengths,) = write_random_sample(tmp_path / "sample", taxa, 1)
    expected = by_split(parents, lengths, taxa)
    for split in expected:
        path = save(format_consensus(api.consensus(tmp_path / "sample", outgroup=[*split]), format))
        (tree,) = dendropy_trees(path, format)
        assert dendropy_lengths(tree, taxa) == pytest.approx(expected)
        sides = [{tip.taxon.label for tip in n.leaf_iter()} for n in tree.seed_node.child_nodes()]
        assert [away_from_first(side, taxa) for side in sides] == [split, split]


def test_support_stays_with_its_split_when_rooted(save):
    trees = "((a,b),c,(d,e));" * 3 + "((a,c),b,(d,e));"
    text = format_consensus(api.consensus(save(trees), outgroup=["e"]), TreeFormat.NEWICK)
    assert text == "(e,(d,(c,(a,b)0.75)1)1);\n"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"outgroup": ["Oak"]}, "'Oak' is not among the taxa"),
        ({"outgroup": ["Rosa_canina,Ficus_carica"]}, "not a clade"),
        ({"outgroup": BASE_TAXA}, "no ingroup"),
        ({"outgroup": ["Rosa_canina"], "midpoint": True}, "give only one"),
        ({"method": "mcc", "onto": CASES / "base.nwk"}, "give only one"),
        ({"method": "strict"}, "use one of majority"),
        ({"onto": CASES / "refuse" / "tree_unknown_tip.nwk"}, "Ficus_alba not in .*base.nwk"),
        ({"burnin": 25}, "share from 0 to below 1"),
        ({"burnin": float("nan")}, "share from 0 to below 1"),
    ],
)
def test_bad_options_are_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        api.consensus(CASES / "base.nwk", **options)


def test_files_on_other_taxa_are_refused(save):
    with pytest.raises(InputError, match=r"second: tree 1: e not in .*first; d not in this tree"):
        api.consensus(save(AB, "first"), save(AB.replace("d", "e"), "second"))


@pytest.mark.parametrize("format", TreeFormat)
def test_names_survive(save, format):
    sample = CASES / "quoted_names.pair.nwk"
    consensus = api.consensus(sample, outgroup=["Rosa (wild), 2"])
    assert set(read_trees(save(format_consensus(consensus, format))).taxa) == set(consensus.taxa)
    assert consensus.taxa[:2] == ("Rosa 'Peace'", "Rosa (wild), 2")

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mdtree_cli.errors import InputError
from mdtree_cli.formats.tree_reader import read_trees
from tests.formats.tree_oracle import BASE_TAXA, CASES, by_split, dendropy_lengths, dendropy_trees


@pytest.fixture(scope="module")
def save(tmp_path_factory):
    path = tmp_path_factory.mktemp("trees") / "input"

    def save(text):
        path.write_text(text, "utf-8")
        return path

    return save


def lengths_of(file, k=0):
    return by_split(file.trees[k].parents, file.trees[k].lengths, file.taxa)


def assert_matches_dendropy(path, schema):
    file, expected = read_trees(path), dendropy_trees(path, schema)
    assert len(file.trees) == len(expected)
    for k, tree in enumerate(expected):
        assert lengths_of(file, k) == pytest.approx(dendropy_lengths(tree, file.taxa), nan_ok=True)
    return file


@pytest.mark.parametrize(
    "path",
    [*sorted(CASES.glob("tree_*")), CASES / "refuse" / "tree_unquoted_space.nwk"],
    ids=lambda path: path.name,
)
def test_every_spelling_gives_the_base_tree(path):
    taxa = BASE_TAXA[::-1]
    (base,) = dendropy_trees(CASES / "base.nwk", "newick")
    file = read_trees(path, taxa)
    assert file.taxa == taxa
    assert file.trees[0].is_binary
    assert lengths_of(file) == pytest.approx(dendropy_lengths(base, taxa))


@pytest.mark.parametrize("path", sorted(CASES.glob("*.pair.nwk")), ids=lambda path: path.name)
def test_awkward_names_match_dendropy(path):
    assert len(assert_matches_dendropy(path, "newick").taxa) == 6


def test_real_trees_match_dendropy(shared):
    folder = shared / "inputs" / "real"
    rows = [line.split("\t") for line in (folder / "manifest.tsv").read_text().splitlines()]
    rows = [row for row in rows if row[4].startswith("tree")]
    assert rows
    for name, *_, kind, n_taxa, n_trees in rows:
        file = assert_matches_dendropy(folder / name, kind.split()[1])
        assert (len(file.taxa), len(file.trees)) == (int(n_taxa), int(n_trees)), name


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("tree_duplicate_tip.nwk", "tree 1: Rosa_canina occurs twice"),
        ("tree_unknown_tip.nwk", "Ficus_alba not in the alignment; Ficus_carica not in this tree"),
        ("tree_cut_off.t", "tree 2 is cut off"),
    ],
)
def test_faulty_cases_are_refused(name, cause):
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        read_trees(CASES / "refuse" / name, BASE_TAXA)


@st.composite
def newick_trees(draw, n_taxa=7):
    """Any shape: polytomies, nodes with one child, and roots with one, two or more."""
    pieces = list(draw(st.permutations([f"t{taxon}" for taxon in range(n_taxa)])))
    for size in [*draw(st.lists(st.integers(1, 4), max_size=10)), n_taxa]:
        start = draw(st.integers(0, max(len(pieces) - size, 0)))
        group = [f"{piece}:{draw(st.integers(-3, 99))}.5" for piece in pieces[start : start + size]]
        pieces[start : start + size] = [f"({','.join(group)}){draw(st.sampled_from(['', '95']))}"]
    return pieces[0] + ";\n"


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(trees=st.lists(newick_trees(), min_size=1, max_size=4))
def test_any_shape_matches_dendropy(save, trees):
    file = assert_matches_dendropy(save("".join(trees)), "newick")
    for tree in file.trees:
        assert tree.n_taxa == 7
        assert (np.bincount(tree.parents)[7:] >= 2).all()
        assert np.bincount(tree.parents)[-1] >= 3


def test_a_deep_ladder_is_read(save):
    n_taxa = 20_000
    text = "(" * (n_taxa - 1) + "t0" + "".join(f",t{taxon})" for taxon in range(1, n_taxa))
    (tree,) = read_trees(save(text)).trees
    assert tree.is_binary
    assert np.isnan(tree.lengths).all()


def test_very_long_names_and_lengths_are_read(save):
    file = read_trees(save(f"({'é' * 300}:{' ' * 300}1,b:2,c:3);"))
    assert (file.taxa[0], file.trees[0].lengths.tolist()) == ("é" * 300, [1, 2, 3])


def test_each_block_has_its_own_translation(save):
    block = "begin trees; translate 1 a, 2 {}, 3 {}, 4 d; tree * 'my=tree' = ((1,2),3,4); end;"
    file = read_trees(save("#NEXUS\n" + block.format("b", "c") + block.format("c", "b")))
    assert file.names == ("my=tree", "my=tree")
    assert frozenset("cd") in lengths_of(file, 0)
    assert frozenset("bd") in lengths_of(file, 1)


def test_weights_and_unnamed_trees(save):
    file = read_trees(save("[&W 1/4] (a,b,c);[&w 0.5](a,b,c);(a,b,c);"))
    assert file.weights == (0.25, 0.5, 1)
    assert file.names == ("1", "2", "3")


@pytest.mark.parametrize("name", ["tree_mrbayes.t", "tree_beast.trees", "tree_revbayes.trees"])
def test_a_growing_chain_can_be_read_wherever_it_stops(save, name):
    text = (CASES / name).read_text()
    last_row = next(line for line in text.splitlines() if "(" in line) + "\n"
    whole = text[: text.index(last_row)] + last_row
    for stop in range(last_row.rindex(")") + 1):
        file = read_trees(save(whole + last_row[:stop]), may_be_growing=True)
        assert file.is_chain
        assert len(file.trees) == 1
    assert file.notes == ("tree 2 is cut off and was left out",)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (">a\nACGT", "not a NEXUS or Newick"),
        ("#NEXUS\nbegin trees; end;", "holds no trees"),
        ("(a,b);", "at least 3 taxa"),
        ("(a,b,);", "no name"),
        ("(a,b,c);(a,b,b);", "tree 2: b occurs twice"),
        ("(a,b,c,d);(a,b,c);", "tree 2: d not in this tree"),
        ("(a,b,c);(a,b,c,d);", "tree 2: d not in tree 1"),
        ("(a,b,c);((a,b,c);(a,b,c);", r"tree 2: a '\)' is missing"),
        ("(a,b),c);", r"a '\(' is missing"),
        ("(a,b,c)\n(a,b,c)", "';' is missing"),
        ("(a,b(x),c);", "quote any name"),
        ("(a:1 b:1,c,d);", "second ':'"),
        ("(a:1,b:x,c:1);", "'x' is not a branch length"),
        ("(a:1,b:1e999,c:1);", "not a branch length"),
        ("(a:0,1,b:0,2,c:0,3);", "decimal comma"),
        ("[&W -1](a,b,c);", "not a tree weight"),
        ("(a,b,c)[&&NHX:mdtree=sample:trees=1];", "damaged"),
        ("(" * 50_001 + "a,b,c" + ")" * 50_001, "nests deeper"),
        ("#NEXUS begin trees; translate 1 a, 2 b, 3 c; tree t = (1,2,4);", "4 is not among"),
        ("#NEXUS begin trees; translate 1 a\n2 b, 3 c; tree t = (1,2,3);", "and a comma"),
        ("#NEXUS begin trees; tree t = (a,b,c); (a,b,c); end;", "expected a tree command"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_text_is_refused(save, text, cause):
    with pytest.raises(InputError, match=f"input: .*{cause}"):
        read_trees(save(text))

import xml.etree.ElementTree as ET

import numpy as np
import pytest
from matplotlib import image
from matplotlib.backends.backend_agg import FigureCanvasAgg

from mdtree_cli import api
from mdtree_cli.summaries import figure
from mdtree_cli.summaries.picture import picture_of
from tests import oracle
from tests.formats.tree_oracle import random_parents

TREE = "(('$x^2$ <b>&':0.1,b:0.2):0.3,(c:0.1,d_e:0.1):0.1,f:0.4);\n"
OTHER = "(('$x^2$ <b>&':0.1,b:0.2):0.3,(c:0.1,f:0.4):0.1,d_e:0.1);\n"


def svg_texts(path):
    return [x.text for x in ET.parse(path).iter("{http://www.w3.org/2000/svg}text")]


def test_names_and_supports_are_text(save, tmp_path, mdtree):
    result = mdtree("consensus", save(2 * TREE + OTHER), "--plot", tmp_path / "tree.SVG")
    assert result.out.startswith("#NEXUS")
    names = ["$x^2$ <b>&", "b", "c", "d_e", "f"]
    assert sorted(svg_texts(tmp_path / "tree.SVG")) == sorted(
        [*names, "1.00", "0.66", "0.2; unrooted"]
    )


def test_branches_and_the_scale_bar_share_one_scale(save):
    picture = picture_of(api.consensus(save(TREE)))
    *branches, bar, _, _ = (line[-1][0] - line[0][0] for line in picture.branches)
    (note,) = (label.text for label in picture.labels if label.kind == "note")
    lengths = np.sort(branches) / bar * float(note.partition(";")[0])
    assert lengths == pytest.approx([0.1, 0.1, 0.1, 0.1, 0.2, 0.3, 0.4])


@pytest.mark.parametrize("n_taxa", [6, 60, 500])
def test_labels_are_legible_and_apart(tmp_path, rng, n_taxa):
    parents, taxa = random_parents(rng, n_taxa), [f"Genus_species_{k}" for k in range(n_taxa)]
    lengths = rng.exponential(0.1, len(parents)) ** 3
    oracle.write_newick(tmp_path / "tree", parents, lengths, taxa)
    drawn = figure._drawn(picture_of(api.consensus(tmp_path / "tree")))
    renderer, texts = FigureCanvasAgg(drawn).get_renderer(), drawn.axes[0].texts
    assert len(texts) == 2 * n_taxa - 2
    assert min(text.get_size() for text in texts) >= 5.5
    boxes = [text.get_window_extent(renderer) for text in texts]
    assert oracle.overlaps([(box.x0, box.x1, box.y0, box.y1) for box in boxes]) == 0


def test_each_format_is_what_its_name_says_and_repeats(save, tmp_path):
    summary = api.consensus(save(TREE))
    for name in ("a.pdf", "b.pdf", "a.png"):
        api.plot(summary, tmp_path / name)
    first, second = ((tmp_path / name).read_bytes() for name in ("a.pdf", "b.pdf"))
    assert first == second
    assert first.startswith(b"%PDF") and b"/FontFile2" in first
    assert 0.001 < (image.imread(tmp_path / "a.png")[..., 0] < 0.5).mean() < 0.1


def test_a_mark_is_drawn(fitted, save, mdtree, tmp_path):
    mdtree("consensus", save(mdtree("sample", fitted, "--raw").out), "--plot", tmp_path / "a.svg")
    assert "not the posterior" in svg_texts(tmp_path / "a.svg")[-1]


@pytest.mark.parametrize(
    ("tree", "name", "cause"),
    [
        (TREE, "a.jpg", ".pdf, .svg or .png"),
        (TREE, "mine.pdf", "exists"),
        (TREE, "nowhere/a.pdf", "no folder"),
        (TREE.replace("f:", "\U000e0100\U0010fffd:"), "a.pdf", "no installed font"),
        (TREE.replace("f:", "f" * 300 + ":"), "a.pdf", "over 200 characters"),
        (f"({','.join(f't{k}' for k in range(1501))});", "a.pdf", "1,501 taxa"),
    ],
    ids=lambda value: value[:12],
)
def test_refusals(save, tmp_path, mdtree, tree, name, cause):
    mine = save("mine", "mine.pdf")
    result = mdtree("consensus", save(tree), "--plot", tmp_path / name)
    assert (result.code, result.out, result.err.count("\n")) == (2, "", 1)
    assert cause in result.err
    assert mine.read_text() == "mine"
    assert len(list(tmp_path.iterdir())) == 2

"""Damaged files are either read into something valid or refused in one line."""

import os
import random

import pytest

from mdtree_cli import api
from mdtree_cli.errors import InputError
from mdtree_cli.formats.alignments import parse_alignment
from mdtree_cli.formats.tree_format import TreeFormat
from mdtree_cli.summaries.consensus_text import format_consensus
from mdtree_cli.summaries.drawing import draw_tree
from tests.formats.tree_oracle import BASE_TAXA, CASES, by_split, write_random_sample

N_TRIALS = int(os.environ.get("MDTREE_FUZZ_TRIALS", 2500))
PIECES = [
    *(bytes([byte]) for byte in b"()[]{},:;'\"=>.-?*\\ \t\n\r\x0c\x1c019Ax\xe9"),
    *b"end; begin matrix tree translate nan 1e999 99999999999999999999 [&W \xc2\xb2".split(),
    "\u2028".encode(),
]


def damaged(paths):
    rng = random.Random(0)
    originals = [path.read_bytes() for path in sorted(paths)]
    for _ in range(N_TRIALS):
        data = rng.choice(originals)
        for _ in range(rng.choice([1, 1, 2, 5])):
            start = rng.randrange(len(data) + 1)
            stop = start + rng.choice([0, 0, 1, 1, 8, 60, 9999])
            patch = rng.choice([b"", rng.choice(PIECES), rng.choice(PIECES), data[start:stop] * 2])
            data = data[:start] + patch + data[stop:]
        yield data


def is_one_line(error, name):
    return str(error).startswith(f"{name}: ") and "\n" not in str(error)


@pytest.mark.filterwarnings("error")
def test_damaged_alignments():
    for data in damaged(p for p in CASES.iterdir() if p.suffix in (".nex", ".fasta", ".phy")):
        try:
            alignment = parse_alignment(data, "input")
        except InputError as error:
            assert is_one_line(error, "input"), data
        else:
            assert alignment.states.all(), data
            assert alignment.states.shape == (len(set(alignment.taxa)), len(alignment.site_types))


@pytest.mark.filterwarnings("error")
def test_damaged_trees(tmp_path):
    for format in TreeFormat:
        write_random_sample(tmp_path / format, BASE_TAXA, 3, format)
    path = tmp_path / "input"
    for data in damaged([*CASES.glob("tree_*"), *CASES.glob("*.pair.nwk"), *tmp_path.iterdir()]):
        path.write_bytes(data)
        try:
            consensus = api.consensus(path, method="allcompat")
        except InputError as error:
            assert is_one_line(error, path), data
        else:
            supports = by_split(consensus.tree.parents, consensus.support, consensus.taxa)
            assert min(supports.values()) > 0, data
            assert all(name in draw_tree(consensus) for name in consensus.taxa), data
            assert format_consensus(consensus, TreeFormat.NEWICK).endswith(";\n")

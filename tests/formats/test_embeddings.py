"""Embeddings fit the sequences that they were made from, however those are aligned."""

import numpy as np
import pytest

from mdtree_cli.errors import InputError
from mdtree_cli.formats.alignments import parse_alignment
from mdtree_cli.formats.array_files import read_arrays, write_arrays
from mdtree_cli.formats.embeddings import read_embeddings, write_embeddings

VECTORS = np.arange(6, dtype=np.float32).reshape(3, 2)


def nexus(datatype, n_sites, matrix, more=""):
    head = f"#NEXUS\nbegin data; dimensions ntax=2 nchar={n_sites}; format datatype={datatype};"
    return f"{head}\nmatrix\n{matrix}\n;end;\n{more}"


def read(path, text):
    return read_embeddings(path, parse_alignment(text.encode(), "input"))


@pytest.fixture
def path(tmp_path):
    unaligned = parse_alignment(b">a_a\nACGT\n>b\nAGT\n>c\nacguu\n", "input", may_be_unaligned=True)
    write_embeddings(tmp_path / "e", unaligned, VECTORS, "some model")
    return tmp_path / "e"


@pytest.mark.parametrize(
    "text",
    [
        ">c\nACGTT-\n>a_a\n-ACG?T\n",
        nexus("dna", 5, "c ACGTT\n'a a' ACG-T"),
        nexus("mixed(dna:1-5,standard:6)", 6, "c ACGTT0\na_a ACG-T1"),
    ],
)
def test_any_alignment_of_some_of_the_taxa_fits(path, text):
    assert np.array_equal(read(path, text), VECTORS[[2, 0]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (">a_a\nACGT\n>b\nA-GA\n", "other sequences for b;"),
        (">a_a\nA-GT\n>b\nACGT\n", "other sequences for a_a, b;"),
        (">a_a\nACGT\n>d\nACGT\n", "no embedding for d"),
        (nexus("protein", 4, "a_a ARND\nb A-ND"), "other sequences for a_a, b;"),
        (nexus("dna", 4, "a_a ACGT\nb A-GT", "begin mrbayes; exclude 1; end;"), "excludes some"),
    ],
)
def test_other_data_is_refused(path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(path, text)


@pytest.mark.parametrize("digests", ["", "3", '{"dna": 3}', '{"dna": ["one"]}'])
def test_damaged_digests(path, digests):
    arrays, notes = read_arrays(path)
    write_arrays(path, arrays, notes | {"digests": digests})
    with pytest.raises(InputError, match="is damaged"):
        read(path, ">b\nAGT\n")

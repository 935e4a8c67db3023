import csv
import gzip
import io
import re
from pathlib import Path

import numpy as np
import pytest
from Bio import AlignIO

from mdtree_cli.errors import InputError
from mdtree_cli.evolution.alignment import AMINO_ACIDS, DataType
from mdtree_cli.formats import source
from mdtree_cli.formats.alignments import parse_alignment, read_alignment
from tests.formats.tree_oracle import BASE_TAXA, CASES

BITS = {"A": 1, "C": 2, "G": 4, "T": 8, "R": 5, "Y": 10, "N": 15, "-": 15, "?": 15}
BASE = [[BITS[cell] for cell in row.seq] for row in AlignIO.read(CASES / "base.fasta", "fasta")]
ANY = DataType.STANDARD.missing


def table(path):
    return list(csv.DictReader(path.read_text().splitlines(), delimiter="\t"))


def parse(text):
    return parse_alignment(text.encode(), "input")


def nexus(matrix="a ACGT\nb AGGT", format="datatype=dna", after="", size="ntax=2 nchar=4"):
    return f"#NEXUS\nbegin data;dimensions {size};format {format};matrix\n{matrix}\n;end;\n{after}"


@pytest.mark.parametrize(
    "case",
    [
        case
        for case in table(CASES / "cases.tsv")
        if case["file"].endswith((".nex", ".fasta", ".phy")) and "same" in case["right_result"]
    ],
    ids=lambda case: case["file"],
)
def test_every_spelling_gives_the_base_alignment(case):
    alignment = read_alignment(CASES / case["file"])
    assert alignment.states.tolist() == BASE
    assert alignment.data_types == {DataType.DNA}
    _, _, names = case["right_result"].partition("names kept exactly: ")
    if names:
        assert list(alignment.taxa) == names.split(" | ")
    else:
        assert tuple(name.replace(" ", "_") for name in alignment.taxa) == BASE_TAXA
    _, _, sizes = case["right_result"].partition("charsets of")
    assert [str(len(sites)) for sites in alignment.charsets.values()] == re.findall(r"\d+", sizes)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("two_matrices.nex", "2 matrices .'geneA', 'geneB'"),
        ("charset_past_end.nex", "charset a.*ends at 60, but nchar=40"),
        ("duplicate.fasta", "Rosa_canina occurs twice"),
        ("duplicate.nex", "Rosa_canina occurs twice"),
        ("ragged.fasta", "Malus_pumila has 37 sites, but others have 40"),
        ("short_row.nex", "Malus_pumila has 37 sites, but nchar=40"),
        ("nchar_too_big.nex", "nchar=45, but the rows have 40"),
        ("ntax_too_small.phy", "says 4 taxa, but there are 6 rows"),
        ("nchar_wrong.phy", "says 45 sites, but the rows have 40"),
        ("matrix_in_taxa_block.nex", "TAXA block; rename that block DATA"),
        ("bad_symbol.fasta", "'!' in Prunus_avium, site 6"),
    ],
)
def test_faulty_cases_are_refused(name, cause):
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        read_alignment(CASES / "refuse" / name)


def test_real_alignments_have_their_true_sizes(shared):
    folder = shared / "inputs" / "real"
    rows = [row for row in table(folder / "manifest.tsv") if row["kind"].startswith("aln")]
    assert rows
    for row in rows:
        shape = read_alignment(folder / row["file"]).states.shape
        assert shape == (int(row["taxa"]), int(row["sites_or_trees"])), row["file"]


@pytest.mark.parametrize(
    "text",
    [
        nexus("a ACGT b AGGT"),
        nexus("a AC\nb AG\na GT\nb GT"),
        nexus("a AC\nb AG\n\nb GT\na GT", "datatype=dna interleave"),
        nexus("a AC\nGT\nb AG\nGT", "datatype=dna interleave"),
        nexus("a A[it's; [nested]]CGT\nb .G..", "datatype=DNA matchchar=."),
        nexus("a ACGT\nb A1GT", 'datatype=dna equate="1=G"'),
        nexus("'a' AC GT\n\"b\" AG\tGT", "gap=-").replace("\n", "\r"),
        nexus("1 ACGT\n2 AGGT", size="nchar=4").replace(
            "begin data", "begin taxa;taxlabels a b;end;begin characters"
        ),
        nexus().removeprefix("#NEXUS").removesuffix(";\n"),
        "; a comment\n> a first\nac gt\n\n>b\tsecond\nAGGU",
        "2 4\na\tACGT\nb\tAGGT",
        "2 4\na AC\nGT\nb AG\nGT",
        "2 4\na AC\nb AG\n\na GT\nb GT",
    ],
)
def test_other_spellings(text):
    alignment = parse(text)
    assert alignment.taxa == ("a", "b")
    assert alignment.states.tolist() == [[1, 2, 4, 8], [1, 4, 4, 8]]


@pytest.mark.parametrize(
    ("text", "taxa"),
    [
        (nexus("O'Brien ACGT\n5'UTR(x) AGGT"), ("O'Brien", "5'UTR(x)")),
        (nexus("'a;[b]' ACGT\nÉté AGGT"), ("a;[b]", "Été")),
        (nexus("2 ACGT\n001 AGGT"), ("2", "001")),
        ("2 4\nRosa canina  ACGT\nRosa gallica  AGGT", ("Rosa canina", "Rosa gallica")),
        ("2 4\nR. canina ACGT\nR. gallicaAGGT", ("R. canina", "R. gallica")),
    ],
)
def test_names_are_kept_exactly(text, taxa):
    assert parse(text).taxa == taxa


def test_a_phylip_file_that_fits_two_layouts_must_say_which():
    body = "\nAAAA CC\nGGGG TT\nCCCC GG\nTTTT AA"
    with pytest.raises(InputError, match="interleaved or sequential"):
        parse("2 8" + body)
    assert parse("2 8 I" + body).taxa == ("AAAA", "GGGG")
    assert parse("2 8 S" + body).taxa == ("AAAA", "CCCC")


def test_protein():
    alignment = parse(f">a\n{AMINO_ACIDS}BZJX*-")
    assert alignment.data_types == {DataType.PROTEIN}
    ambiguous = [0b1100, 0b1100000, 0b11000000000, *[2**20 - 1] * 3]
    assert alignment.states[0].tolist() == [1 << state for state in range(20)] + ambiguous


@pytest.mark.parametrize(
    ("row", "format", "masks"),
    [
        ("0(0,1){1 2}?", "datatype=standard", [1, 3, 6, ANY]),
        ("01-9", "", [1, 2, ANY, 512]),
        ("1aB2", 'datatype=standard symbols="0~2 A B"', [2, 8, 16, 4]),
        ("aAaA", 'datatype=standard respectcase symbols="aA"', [1, 2, 1, 2]),
    ],
)
def test_standard_characters(row, format, masks):
    alignment = parse(nexus(f"a {row}", format, size="ntax=1 nchar=4"))
    assert alignment.data_types == {DataType.STANDARD}
    assert alignment.states[0].tolist() == masks


def test_mixed_data_keeps_both_types():
    alignment = read_alignment(CASES / "mixed_morphology.nex")
    assert alignment.site_types.tolist() == [0] * 40 + [2] * 4
    assert alignment.states[:, :40].tolist() == BASE
    assert alignment.states[4, 40:].tolist() == [2, 1, 4, ANY]


def test_all_missing_data_is_dna():
    alignment = parse(">a\n??-\n>b\nN?X")
    assert alignment.data_types == {DataType.DNA}
    assert (alignment.states == 15).all()


def test_a_default_exset_is_reported():
    assert "4 of 44 sites are excluded by the default EXSET" in "".join(
        read_alignment(CASES / "exset.nex").notes
    )


def test_a_mrbayes_block_selects_the_data_of_its_first_analysis():
    block = (
        "begin mrbayes; charset odd = 1-.\\2; taxset old = b 3; excl all; include odd 4;"
        "delete old; restore c; lset [comment]\n nst=6; mcmc; delete a; end;"
    )
    alignment = parse(nexus("a ACGT\nb AAAA\nc TGCA", after=block, size="ntax=3 nchar=4"))
    assert alignment.taxa == ("a", "c")
    assert alignment.states.tolist() == [[1, 4, 8], [8, 2, 1]]
    assert alignment.excluded_sites == (1,)
    assert alignment.charsets["odd"].tolist() == [0, 1]
    assert alignment.mrbayes_commands == ("taxset old = b 3", "lset nst=6", "mcmc")
    assert len(alignment.notes) == 3


def test_vector_charsets():
    alignment = parse(nexus(after="begin sets; charset 'my set' (vector) = 01 01; end;"))
    assert alignment.charsets["my set"].tolist() == [1, 3]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (" \n", "is empty"),
        (">a\nAC\0", "binary or UTF-16"),
        ("CLUSTAL W\n", "not a NEXUS, FASTA or PHYLIP"),
        (">a\n>b\n", "no sites"),
        (">\nACGT", "no name"),
        (">a b\nAC\n>a c\nAC\n>a_b\nAC", "a_b occurs twice"),
        (">a\nACGT\n>b\n..GT", "'.' in b, site 1, could be a gap"),
        (">a\nACGTACGT\n>b\nACGTACGE", "'E' in b, site 8"),
        (">a\nACGT\n>b\nAC\u2013T", "in b, site 3"),
        ("2 4\na ACGT\nb ACGT\n2 4\na ACGT\nb ACGT", "several alignments"),
        ("2 4\na AC\nb AC\n\nGT\nG", "b has 3 sites"),
        ("60000 4\n", "limit is 50,000"),
        (nexus(size="ntax=40000 nchar=40000"), "cells"),
        (nexus(size="ntax=2"), "must give nchar"),
        (nexus(size="ntax=3 nchar=4"), "ntax=3, but there are 2 rows"),
        (nexus("a AC\nb AC\nc AC\na AG\n" * 2, "interleave", size="ntax=4 nchar=4"), "a occurs"),
        (nexus("a AC\nb AG\n\na GT\nb G", "interleave"), "b has 3 sites"),
        (nexus("Rosa canina ACGT\nb ACGT"), "hold a space"),
        (nexus("a ACGT\nb A{C!}GT"), "{C!}' in b, site 2"),
        (nexus("a .CGT\nb ACGT", "datatype=dna matchchar=."), "in a, site 1"),
        (nexus(format="datatype=standard"), "FORMAT SYMBOLS"),
        (nexus(format="datatype=continuous"), "'continuous' is not supported"),
        (nexus(format="datatype=dna transpose"), "TRANSPOSE"),
        (nexus(format="datatype=mixed(dna:1-2,dna:4)"), "site 3 is given 0 types"),
        (nexus(after="begin sets; charset a = 3-1; end;"), "not a rising range"),
        (nexus(after="begin sets; charset a = b; end;"), "'b' is neither"),
        (nexus(after="begin mrbayes; exclude all; end;"), "every site"),
        (nexus().replace(";end", "end"), "matrix has no closing"),
        (nexus().removesuffix("\n;end;\n"), "cut off in its MATRIX"),
        (nexus("a [ACGT\nb ACGT"), "comment on line 3"),
        (nexus("'a ACGT\nb ACGT"), "quote on line 3"),
        (nexus(after="[" * 21 + "]" * 21 + ";"), "more than 20 deep"),
    ],
)
def test_bad_text_is_refused(text, cause):
    with pytest.raises(InputError, match=f"^input: .*{cause}"):
        parse(text)


def test_a_name_in_another_encoding_is_refused_not_altered():
    with pytest.raises(InputError, match="not UTF-8"):
        parse_alignment(">Été\nACGT".encode("latin-1"), "input")


def test_gzip_on_standard_input(monkeypatch):
    packed = gzip.compress((CASES / "plain.nex").read_bytes())
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(packed)))
    assert np.array_equal(read_alignment(Path("-")).states, BASE)


def test_unreadable_paths_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "MAX_BYTES", 10_000)
    (tmp_path / "cut").write_bytes(gzip.compress(b">a\nACGT")[:-6])
    (tmp_path / "large").write_bytes(gzip.compress(b"A" * 20_000))
    causes = {"absent": "no such file", "": "is a folder", "cut": "cut off", "large": "limit"}
    for name, cause in causes.items():
        with pytest.raises(InputError, match=f"{name}: .*{cause}"):
            read_alignment(tmp_path / name)

"""Partitions and mrbayes blocks."""

import re

import numpy as np
import pytest

from mdtree_cli import api
from mdtree_cli.errors import InputError
from mdtree_cli.evolution.alignment import AMINO_ACIDS
from mdtree_cli.evolution.posterior import Trees
from mdtree_cli.formats.alignments import parse_alignment, read_alignment
from mdtree_cli.formats.tree_reader import read_trees
from mdtree_cli.runs.modelling import ModelOptions, define_posterior
from mdtree_cli.trees.resolution import resolved
from tests import mrbayes, oracle
from tests.formats.tree_oracle import CASES

SETS = "charset m=1-12; charset a=13-42; charset b=43-60; charset p=61-80; partition x=4: m,a,b,p;"


def mixed(commands="", morphology="01?"):
    """12 morphological characters, 48 nucleotides and 20 amino acids."""
    rng = np.random.default_rng(1)
    columns = [["0", "1", *rng.choice(list(morphology[: 2 + k % 3]), 4)] for k in range(12)]
    for alphabet, count in (("ACGT", 48), (AMINO_ACIDS, 20)):
        pairs = rng.choice(list(alphabet), (count, 2))
        columns += [rng.choice([*pair, "?"], 6, p=[0.75, 0.2, 0.05]) for pair in pairs]
    rows = "".join(f"t{k} {''.join(row)}\n" for k, row in enumerate(zip(*columns, strict=True)))
    return (
        "#NEXUS\nbegin data;\ndimensions ntax=6 nchar=80;\n"
        "format datatype=mixed(standard:1-12,dna:13-60,protein:61-80) missing=?;\n"
        f"matrix\n{rows};\nend;\nbegin mrbayes;\n{SETS}\n{commands}\nend;\n"
    )


def posterior_of(text, **options):
    alignment = parse_alignment(text.encode(), "a.nex")
    return define_posterior(alignment, "a.nex", ModelOptions(**options), print)


def outline(posterior):
    scheme = posterior.model.scheme
    return [(str(each.spec), len(each.sites), each.own_rate) for each in scheme]


BLOCKS = {
    "defaults": "lset applyto=(1) rates=equal;",
    "linked": """set partition=x; lset applyto=(2,3) nst=6 rates=invgamma;
        lset applyto=(1,4) rates=gamma;""",
    "unlinked": """set partition=x; lset applyto=(1) rates=gamma;
        lset applyto=(2) nst=2 rates=propinv; lset applyto=(3) nst=6 rates=invgamma ngammacat=6;
        prset applyto=(4) aamodelpr=fixed(wag); unlink statefreq=(all) shape=(all) pinvar=(all);
        prset applyto=(all) ratepr=variable;""",
    "relinked": """set partition=x; lset applyto=(2,3) nst=2 rates=gamma;
        unlink shape=(all) tratio=(all); link shape=(2,3); prset applyto=(2,4) ratepr=variable;
        prset aamodelpr=fixed(lg) brlenspr = unconstrained : exp(5.0); exclude 1 20-25;""",
    "fixed": """lset applyto=(1) coding=all; lset applyto=(2) nst=6 rates=invgamma;
        prset applyto=(2) revmatpr=fixed(1,2,1,3,4,1) statefreqpr=fixed(0.1,0.2,0.3,0.4)
        shapepr=fixed(0.7) pinvarpr=fixed(0.2); prset applyto=(3) aamodelpr=fixed(equalin);""",
    "abbreviated": """ls app=(2) nst=2; prs app=(2) statef=fix(equal);
        prs app=(3) aamodelpr=fixed(jones);""",
}


@oracle.needs("mb")
@pytest.mark.parametrize("name", BLOCKS)
def test_columns_likelihood_and_prior_match_mrbayes(tmp_path, name):
    text = mixed(
        f"set autoclose=yes seed=1 swapseed=1 precision=12 usebeagle=no; {BLOCKS[name]}\n"
        "mcmc ngen=3000 samplefreq=1000 nruns=1 nchains=1 filename=out;",
        # MrBayes conditions every character as if it were binary, so only those can be compared.
        "01?3" if "coding=all" in BLOCKS[name] else "01?",
    )
    (tmp_path / "a.nex").write_text(text)
    mrbayes.run(tmp_path, "a.nex")
    theirs, posterior = mrbayes.read_columns(tmp_path / "out.p"), posterior_of(text)
    scheme, values = posterior.model.scheme, []
    for parameter in posterior.model.parameters:
        found = np.array([theirs[label] for label in parameter.labels(len(scheme))]).T
        if parameter.kind == "rates":
            found *= [len(scheme[index].sites) for index in parameter.partitions]
        values.append(found / found.sum(axis=1, keepdims=True) if parameter.is_simplex else found)
    assert ["Gen", "LnL", "LnPr", "TL{all}", *posterior.model.columns(values)] == list(theirs)
    parents, lengths = resolved(read_trees(tmp_path / "out.t", posterior.alignment.taxa).trees)
    trees = Trees(parents, lengths, np.empty((len(parents), 0)))
    assert posterior.log_prior(trees, values) == pytest.approx(theirs["LnPr"], abs=1e-5)
    assert posterior.log_likelihood(trees, values) == pytest.approx(theirs["LnL"], abs=0.01)


def test_our_defaults_split_mixed_data_by_type():
    expected = [("MK+ASC", 12, True), ("GTR+G", 48, True), ("LG+G", 20, True)]
    assert outline(posterior_of(mixed())) == expected
    assert len(posterior_of(mixed("set partition=x;")).model.parameters) == 8
    chosen = posterior_of(mixed("lset nst=6;"), model="WAG,K80")
    assert [name for name, *_ in outline(chosen)] == ["MK+ASC", "K80", "WAG"]


def test_model_option_sets_the_blocks_model_and_rates_aside():
    text = mixed("set partition=x; lset nst=mixed; prset ratepr=variable; ctype ordered: 1;")
    assert [own_rate for *_, own_rate in outline(posterior_of(text, model="JC"))] == [False] * 4


def test_settings_after_the_first_analysis_do_not_count():
    assert outline(posterior_of(mixed("lset nst=2; mcmc; lset nst=6;")))[1][0] == "HKY"


@pytest.mark.parametrize(
    ("commands", "cause"),
    [
        ("prset brlenspr=clock:uniform;", "brlenspr=clock:uniform is not supported"),
        ("prset brlenspr=uncons:gammadir(1,1,1,1);", "brlenspr"),
        ("constraint c=1 2; prset topologypr=constraints(c);", "topologypr=constraints"),
        ("unlink brlens=(all);", "unlink brlens"),
        ("unlink topology=(all);", "unlink topology"),
        ("lset nst=mixed;", "nst=mixed"),
        ("lset nucmodel=codon;", "nucmodel=codon"),
        ("lset rates=lnorm;", "rates=lnorm"),
        ("lset covarion=yes;", "covarion"),
        ("lset coding=informative;", "coding=informative"),
        ("prset aamodelpr=mixed;", "aamodelpr=mixed"),
        ("lset rates=gamma; prset shapepr=uniform(0,200);", "shapepr=uniform"),
        ("prset statefreqpr=fixed(empirical);", "statefreqpr"),
        ("prset statefreqpr=dirichlet(5,1,1,1);", "statefreqpr"),
        ("prset symdirihyperpr=exp(1);", "symdirihyperpr"),
        ("prset ratepr=dirichlet(2,1,1);", "ratepr"),
        ("ctype ordered: 1 2;", "ctype ordered"),
        ("mcmc data=no;", "data=no"),
        ("execute other.nex;", "execute"),
        ("lset speed=high;", "speed"),
        ("lset applyto=(4) nst=6;", "from 1 to 3"),
        ("set partition=y;", "no such partition"),
        ("partition y=2: m a, b p; set partition=y;", "mixes"),
    ],
)
def test_what_we_lack_is_refused_by_name(commands, cause):
    with pytest.raises(InputError, match=f"^a.nex: .*{cause}"):
        posterior_of(mixed(commands))


@pytest.mark.parametrize(
    "text",
    [
        "HKY, one = 1-20\\3, 2-20\\3\r\n\r\n# third positions\r\nDNA, two=3-20/3 21-40\r\n",
        "#nexus\nbegin sets; charset one = 1-20\\3 2-20\\3; charset two = DNA, 3-20\\3 21-.;\n"
        "charpartition mine = HKY:one, GTR+G: two; end;",
    ],
)
def test_partition_files(tmp_path, text):
    (tmp_path / "p").write_text(text)
    posterior = posterior_of((CASES / "base.fasta").read_text(), partitions=tmp_path / "p")
    assert outline(posterior) == [("HKY", 14, True), ("GTR+G", 26, True)]
    assert [subset.name for subset in posterior.model.scheme] == ["one", "two"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("DNA, a = 1-20\nDNA, b = 20-40", "a and b overlap, first at site 20"),
        ("DNA, a = 1-20\nDNA, b = 23-40", r"leaves out 2 of the sites \(21, 22\)"),
        ("DNA, a = 1-41", "ends at 41"),
        ("LG, a = 1-40", "LG is for protein"),
        ("TIM2, a = 1-40", "unknown model"),
        ("#nexus\nbegin sets; charset a=1-40; charpartition x = TIM2:a; end;", "unknown model"),
        ("HKY a = 1-40", "expected MODEL, NAME = SITES"),
    ],
)
def test_bad_partition_files(tmp_path, text, cause):
    (tmp_path / "p").write_text(text)
    with pytest.raises(InputError, match=cause):
        posterior_of((CASES / "base.fasta").read_text(), partitions=tmp_path / "p")


def test_charsets_split_the_data_only_when_asked():
    overlapping = (CASES / "charsets_by_name.nex").read_text()
    assert len(posterior_of(overlapping).model.scheme) == 1
    with pytest.raises(InputError, match="overlap"):
        posterior_of(overlapping, partitions="charsets")
    thirds = posterior_of((CASES / "charsets_step3.nex").read_text(), partitions="charsets")
    assert [size for _, size, _ in outline(thirds)] == [14, 13, 13]
    assert len(posterior_of(mixed(), partitions="X").model.scheme) == 4


def test_codon_positions_count_the_files_own_sites():
    rows = "".join(f"t{k} ACGACGACG\n" for k in range(4))
    text = (
        f"#NEXUS\nbegin data; dimensions ntax=4 nchar=9; format datatype=dna; matrix\n{rows};end;"
    )
    posterior = posterior_of(f"{text} begin mrbayes; exclude 1; end;", partitions="codon")
    states = posterior.alignment.states[0]
    found = [states[subset.sites].tolist() for subset in posterior.model.scheme]
    assert found == [[1, 1], [2, 2, 2], [4, 4, 4]]


@pytest.mark.parametrize(
    ("model", "cause"),
    [("LG", "LG is for protein, but .* holds nucleotides; use"), ("JC+ASC", "use --model JC$")],
)
def test_a_model_must_suit_the_data(model, cause):
    with pytest.raises(InputError, match=cause):
        posterior_of((CASES / "base.fasta").read_text(), model=model)


def same_likelihood_cases():
    for line in (CASES / "cases.tsv").read_text().splitlines():
        name, *_, result = line.split("\t")
        if result.startswith("same log-likelihood") and name != "matchchar.fasta":
            pair = CASES / f"{name.partition('.')[0]}.pair.nwk"
            is_tree = name.startswith("tree_")
            tree = CASES / name if is_tree else pair if pair.exists() else CASES / "base.nwk"
            yield pytest.param(CASES / ("base.fasta" if is_tree else name), tree, id=name)


@pytest.mark.parametrize(("alignment", "tree"), list(same_likelihood_cases()))
def test_every_way_of_saving_the_base_case_scores_the_same(alignment, tree):
    scores = api.score_trees(alignment, tree, model="JC").columns["log_likelihood"]
    assert scores == pytest.approx(-163.8538, abs=1e-4)


@pytest.mark.parametrize(
    ("name", "cause"), [("mb_finch.nex", "topologypr"), ("mb_hym.nex", "constant sites")]
)
def test_real_blocks_that_we_cannot_honour(shared, name, cause):
    alignment = read_alignment(shared / "inputs" / "real" / name)
    with pytest.raises(InputError, match=cause):
        define_posterior(alignment, name, ModelOptions(), print)


def test_no_mangled_model_gives_a_traceback(tmp_path, rng):
    def mangled(text):
        pieces = re.findall(r"\w+|\W", text)
        for _ in range(rng.integers(1, 4)):
            pieces[rng.integers(len(pieces))] = rng.choice([*pieces, "", "0", "9" * 30, "\u0663"])
        return "".join(pieces)

    base, refusals = (CASES / "base.fasta").read_text(), 0
    for _ in range(400):
        (tmp_path / "p").write_text(
            mangled("HKY{2}+G, a = 1-20\\3, 2-20\\3\nDNA, b = 3-20/3 21-40")
        )
        for text, options in (
            (mixed(mangled(f"{SETS} {rng.choice(list(BLOCKS.values()))}")), {}),
            (base, {"model": mangled("GTR{1,2,1,1,2}+F{.3,.2,.2,.3}+I{0.1}+G4{0.5}")}),
            (base, {"partitions": tmp_path / "p"}),
        ):
            try:
                posterior_of(text, **options)
            except InputError:
                refusals += 1
    assert 600 < refusals < 1200

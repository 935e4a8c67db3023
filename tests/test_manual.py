"""The manual's fenced blocks are run. Its other command lines must at least name real options."""

import re
import shutil
import sys

import pytest
import typer

from mdtree_cli import api
from mdtree_cli.commands.main import app
from tests import oracle
from tests.shell import EXAMPLES, ROOT, shell

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(EXAMPLES.glob("*.md"))]
FENCED = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
OPTIONS = {
    name: {
        x for option in command.params for x in option.opts + option.secondary_opts if x[0] == "-"
    }
    for name, command in typer.main.get_command(app).commands.items()
}


@pytest.fixture
def follow(tmp_path):
    """Run a page's blocks in order, and return what they printed."""

    def follow(page):
        shutil.copytree(EXAMPLES, tmp_path / "examples")
        script = "".join(
            code if language == "sh" else f"'{sys.executable}' - <<'END'\n{code}END\n"
            for language, code in FENCED.findall((ROOT / "docs" / page).read_text())
        )
        result = shell(script, tmp_path)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return follow


def test_the_tutorial(follow, tmp_path):
    assert re.search(r"^hky .* best ", follow("tutorial.md"), re.MULTILINE)
    for name in ("gtr/report.html", "summary.tre", "tree.pdf", "splits.tsv"):
        assert (tmp_path / name).stat().st_size


@oracle.needs("mb")
def test_coming_from_mrbayes(follow, tmp_path):
    assert "support in both.nex.run1.t" in follow("from-mrbayes.md")
    assert api.loci(tmp_path / "both")[0].model == "HKY+G"
    assert (tmp_path / "posterior.con.tre").exists()


def test_a_run_that_has_not_converged(follow, tmp_path):
    follow("convergence.md")
    assert api.loci(tmp_path / "hurried")[0].verdict == "converged"


def test_many_loci(follow, tmp_path):
    follow("loci.md")
    assert [x.model for x in api.loci(tmp_path / "runs")] == ["GTR+G", "HKY+G", "GTR+G"]
    lines = (tmp_path / "genes.tre").read_text().splitlines()
    assert [line.count("taxon_") for line in lines] == [12, 11, 10]


def test_python(follow):
    assert float(follow("python.md")) == pytest.approx(4, rel=0.25)


def test_every_page_with_blocks_is_followed_here():
    source = (ROOT / "tests" / "test_manual.py").read_text()
    with_blocks = {page.name for page in PAGES if FENCED.search(page.read_text())}
    assert with_blocks == set(re.findall(r'follow\("(.*?)"\)', source))


def test_the_manual_and_the_commands_have_the_same_options():
    text = "\n".join(page.read_text() for page in PAGES)
    lines = re.findall(r"(?:^ *|&& |\| |`)mdtree ([a-z-]+)([^&|`\n]*)", text, re.MULTILINE)
    assert {command for command, _ in lines} >= set(OPTIONS)
    for command, rest in lines:
        if command in OPTIONS:
            assert set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", rest)) <= OPTIONS[command]
    assert set().union(*OPTIONS.values()) <= set(re.findall(r"--?[a-z][a-z-]*", text))


def test_every_python_function_is_listed():
    page = (ROOT / "docs" / "python.md").read_text()
    own = {k for k, x in vars(api).items() if getattr(x, "__module__", "") == api.__name__}
    assert set(re.findall(r"`(\w+)\(", page)) == {name for name in own if name[0] != "_"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", x).replace(" ", "-") for x in headings]

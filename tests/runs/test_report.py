"""report.html, as a browser shows it."""

import os
import re
import shutil

import pytest

from mdtree_cli import api
from tests import oracle
from tests.formats.tree_oracle import CASES

NAMES = [
    "<script>document.title='run'</script>",
    '"><img src=x onerror=alert(1)>',
    "</text></svg><b>&amp;",
    "{{ 7 * 7 }}",
    "Ægilops  × 小麦",  # noqa: RUF001
    "W" * 30,
]
BOXES = """return [...document.querySelectorAll('#tree text')].map(text => {
    const box = text.getBoundingClientRect(), slack = box.height / 5;
    return [box.left, box.right, box.top + slack, box.bottom - slack];
})"""


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    webdriver = pytest.importorskip("selenium.webdriver")
    if not (driver := shutil.which("chromedriver")):
        pytest.skip("needs Chromium and chromedriver")
    options = webdriver.ChromeOptions()
    for flag in (
        *("headless", "disable-gpu", "disable-quic", "no-first-run", "disable-sync"),
        *("disable-background-networking", "disable-component-update"),
        f"user-data-dir={tmp_path_factory.mktemp('profile')}",
        *["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
    ):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened


@pytest.fixture
def open_report(browser):
    """Returns a function that gives the text of the elements that a selector finds."""

    def open_report(run):
        browser.get((run / "report.html").as_uri())
        assert browser.get_log("browser") == []
        assert browser.execute_script("return performance.getEntriesByType('resource')") == []
        script = "return [...document.querySelectorAll(arguments[0])].map(x => x.textContent)"
        return lambda selector: browser.execute_script(script, selector)

    return open_report


def test_a_converged_run_has_every_part(fitted, open_report):
    texts = open_report(fitted)
    assert texts("#verdict strong") == ["Converged."]
    assert len(texts("#tree .taxon")) == 6
    assert texts("#criteria td:last-child") == ["passed"] * 12
    assert texts("#diagnostics td:first-child") == ["log_posterior", "TL"]
    assert re.search("R-hat .*bulk ESS .*tail ESS .*ASDSF", texts("#mixing")[0])
    assert len(texts("#agreement circle")) > 3
    assert len(texts("#trace polyline")) == 5
    (methods,) = texts("#methods")
    for words in ("6 taxa and 40 sites", "JC model", "exponential with rate 10", "seed 1", "R-hat"):
        assert words in methods
    assert float(re.search(r"was (-[\d.]+)", methods)[1]) == pytest.approx(-173.63, abs=0.1)
    assert str(CASES) not in (fitted / "report.html").read_text()
    (caption,) = texts("#parameters figcaption")
    length = api.score(fitted, 2000, seed=1).parameters["TL"]
    shown = list(map(float, re.findall(r"[\d.]+", caption)))
    assert shown == pytest.approx([length.median, length.lower, length.upper], rel=0.08)


def test_names_stay_text_and_do_not_overlap(tmp_path, open_report, browser):
    rows = (CASES / "base.fasta").read_text().split()[1::2]
    quoted = (name.replace("'", "''") for name in NAMES)
    matrix = "".join(f"'{name}' {row}\n" for name, row in zip(quoted, rows, strict=True))
    (alignment := tmp_path / "<i>.nex").write_text(
        f"#NEXUS\nbegin data; dimensions ntax=6 nchar=40; format datatype=dna; matrix\n{matrix};"
        "end; begin sets; charset '<u>' = 1-20; charset rest = 21-40; end;"
    )
    api.fit(alignment, tmp_path / "run", model="K80", partitions="charsets", seed=1)
    texts = open_report(tmp_path / "run")
    assert texts("#tree .taxon") == NAMES
    assert texts("script, img, b, i, u") == []
    assert browser.title == "mdtree: <i>.nex"
    assert "<u>" in texts("#methods")[0]
    assert len(texts("#parameters polygon")) == 5
    assert oracle.overlaps(browser.execute_script(BOXES)) == 0


@pytest.mark.parametrize("n_rounds", [0, 1])
def test_an_unconverged_run_says_so_until_it_is_resumed(tmp_path, open_report, n_rounds):
    def interrupt(latest):
        if latest.number > n_rounds:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        api.fit(CASES / "base.fasta", tmp_path, model="JC", seed=1, show_round=interrupt)
    api.fit(CASES / "base.fasta", tmp_path, resume=True, max_seconds=1e-6)
    texts = open_report(tmp_path)
    assert texts("#verdict strong")[0].startswith("Not converged")
    assert "DID NOT CONVERGE" in texts("#methods")[0]
    assert len(texts("#tree .warning")) == n_rounds
    api.fit(CASES / "base.fasta", tmp_path, resume=True)
    assert open_report(tmp_path)("#verdict strong") == ["Converged."]


def test_a_fit_to_trees_claims_no_convergence(tmp_path, save, open_report):
    trees = save("((a,b),(c,d),e);" * 3 + "((a,c),(b,d),e);")
    divergence = api.fit_trees(trees, out=tmp_path / "run", max_seconds=0.5)
    texts = open_report(tmp_path / "run")
    assert "no verdict" in texts("#verdict")[0]
    assert f"{divergence:.4f}" in texts("#methods")[0]
    assert texts("#tree .support") == ["0.75"] * 2


def test_the_report_can_be_rooted(fitted, tmp_path, mdtree):
    run = shutil.copytree(fitted, tmp_path / "run")
    before, taxon = (run / "report.html").read_text(), api.gene_trees(run).trees[0].taxa[2]
    assert mdtree("report", run, "--outgroup", "nobody").code == 2
    assert (run / "report.html").read_text() == before
    assert mdtree("report", run, "--outgroup", taxon).code == 0
    page = (run / "report.html").read_text()
    heights = re.findall(r'class="taxon" x="[^"]*" y="([^"]*)"[^>]*>([^<]*)', page)
    assert min(heights, key=lambda pair: float(pair[0]))[1] == taxon

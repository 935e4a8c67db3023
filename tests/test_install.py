"""Installed outside the checkout. The libraries are borrowed from this environment."""

import ast
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from importlib.metadata import packages_distributions, version
from pathlib import Path

from tests import oracle
from tests.shell import EXAMPLES, ROOT, shell

PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index", "--no-cache-dir", "-q"]


def install(source, folder):
    """Returns the package's files."""
    venv.create(folder)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    command = [*PIP, "--python", folder / "bin/python", "install", "--no-compile", "-I", *OFFLINE]
    subprocess.run([*command, source], check=True)
    paths = (path for path in packages.rglob("*") if path.is_file())
    return {
        str(path.relative_to(packages)): path.read_bytes()
        for path in paths
        if path.parent != packages and not path.parent.name.endswith(".dist-info")
    }


@oracle.needs("git")
def test_a_wheel_and_a_git_url_install_all_that_the_main_job_needs(tmp_path):
    source = tmp_path / "source"
    for folder in ("mdtree_cli", "models"):
        shutil.copytree(
            ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__")
        )
    modules = {str(x.relative_to(source)) for x in source.glob("mdtree_cli/**/*") if x.is_file()}
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    git = "git -c user.name=test -c user.email=test@example.org -c commit.gpgsign=false"
    assert shell(f"git init -q; git add .; {git} commit -qm source", source).returncode == 0
    from_git = install(f"git+{source.as_uri()}", tmp_path / "from-git")
    subprocess.run([*PIP, "wheel", *OFFLINE, "-w", tmp_path, source], check=True)
    assert install(*tmp_path.glob("*.whl"), tmp_path / "from-wheel") == from_git
    assert modules < set(from_git)
    assert {name.split("/")[0] for name in from_git} == {
        "mdtree_cli",
        f"mdtree-{version('mdtree')}.dist-info",
    }

    shutil.rmtree(source)
    shutil.copy(EXAMPLES / "twelve_taxa.nex", tmp_path)
    result = shell(
        """
        python -c 'import mdtree_cli; print(mdtree_cli.__file__)'
        mdtree --version
        mdtree fit twelve_taxa.nex --out run
        mdtree sample run -n 100 | mdtree consensus --format newick --plot tree.pdf
        python -c 'from mdtree_cli.runs.presets import *; print(*filter(load_preset, built_in_presets()))'
        """,  # noqa: E501
        tmp_path,
        tmp_path / "from-wheel/bin",
    )
    assert result.returncode == 0, result.stderr
    place, named, tree, presets = result.stdout.splitlines()
    assert Path(place).is_relative_to(tmp_path)
    assert named == f"mdtree {version('mdtree')}"
    assert tree.count("taxon_") == 12
    assert presets == "artree default paper phylogfn"


def test_every_library_that_is_imported_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [
        x for name, xs in project["optional-dependencies"].items() if name != "test" for x in xs
    ]
    declared = {re.match(r"[\w-]+", x)[0] for x in project["dependencies"] + extras}
    declared |= {"llvmlite", "huggingface-hub"}  # Parts of numba and of transformers.
    imported = {
        (getattr(node, "module", None) or node.names[0].name).split(".")[0]
        for path in ROOT.glob("mdtree_cli/**/*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Import | ast.ImportFrom)
    }
    owners = packages_distributions()
    assert [
        name
        for name in imported - sys.stdlib_module_names - {"mdtree_cli"}
        if not declared & {x.lower().replace("_", "-") for x in owners.get(name, [name])}
    ] == []


def test_the_shell_completes_commands_and_options(tmp_path):
    ask = "_MDTREE_COMPLETE=complete_bash COMP_CWORD={} COMP_WORDS='mdtree {}' mdtree\n"
    result = shell(ask.format(1, "gen") + ask.format(2, "fit --sch"), tmp_path)
    assert result.stdout.split() == ["gene-trees", "--scheduler"]

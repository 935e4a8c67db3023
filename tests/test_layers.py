import ast
from pathlib import Path

import mdtree_cli

LAYERS = "commands api runs inference networks summaries formats evolution trees".split()  # noqa: SIM905


def depth(name):
    return LAYERS.index(name) if name in LAYERS else len(LAYERS)


def test_imports_point_down():
    package = Path(mdtree_cli.__file__).parent
    imports = [
        (path.relative_to(package), f"{node.module}.{node.names[0].name}".split(".")[1])
        for path in package.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("mdtree_cli")
    ]
    assert len(imports) > 100
    assert [
        (path, name) for path, name in imports if depth(name) < depth(Path(path.parts[0]).stem)
    ] == []

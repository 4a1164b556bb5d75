"""The package's modules import each other in one direction only."""

import ast
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

import evalferry


def imports_of(package):
    """For each module, the package's modules that it imports, also inside functions and under TYPE_CHECKING."""
    files = {
        ".".join(path.relative_to(package.parent).with_suffix("").parts).removesuffix(".__init__"): path
        for path in package.rglob("*.py")
    }
    graph = {module: set() for module in files}
    for module, path in files.items():
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                graph[module] |= {alias.name for alias in node.names} & files.keys()
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{module} has a relative import, which this check cannot follow"
                names = [f"{node.module}.{alias.name}" for alias in node.names]
                graph[module] |= {name if name in files else node.module for name in names} & files.keys()
    return graph


def test_no_modules_import_each_other_in_a_circle():
    graph = imports_of(Path(evalferry.__file__).parent)
    assert "evalferry.sources.registry" in graph["evalferry.sources.discovery"]
    TopologicalSorter(graph).prepare()


def test_a_circle_through_a_type_checking_import_is_found(tmp_path):
    package = tmp_path / "sample"
    package.mkdir()
    (package / "a.py").write_text("from sample import b\n")
    (package / "b.py").write_text("if TYPE_CHECKING:\n    from sample.a import A\n")
    with pytest.raises(CycleError):
        TopologicalSorter(imports_of(package)).prepare()

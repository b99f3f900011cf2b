"""The package's imports, read from its source."""

import ast
import graphlib
import importlib.util

from support import ROOT

SOURCE = ROOT / "host/python"
#: A part may import only the parts before it.
LAYERS = "_base _engine _arguments _tables _functions _network _ros _pickles bag dask plot torch".split()  # noqa: SIM905


def imports():
    """Returns the package's modules that each one imports, inside a function or not."""
    files = {
        ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__"): path
        for path in SOURCE.glob("fusegrad/**/*.py")
    }
    graph = {}
    for module, path in files.items():
        package, graph[module] = ".".join(path.relative_to(SOURCE).parent.parts), set()
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                names = [f"{base}.{alias.name}" for alias in node.names if alias.name != "_core"]
                graph[module] |= {name if name in files else base for name in names} & files.keys()
    return graph


def test_no_modules_import_each_other_in_a_cycle():
    graph = imports()
    order = list(graphlib.TopologicalSorter(graph).static_order())  # The sort raises for a cycle.
    assert order.index("fusegrad._engine.plan") < order.index("fusegrad.torch._passes")


def test_a_subpackage_imports_only_those_below_it():
    def layer(module):
        return LAYERS.index(module.split(".")[1]) if "." in module else len(LAYERS)

    assert [
        (one, other) for one, all_ in imports().items() for other in all_ if layer(other) > layer(one)
    ] == []

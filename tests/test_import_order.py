"""Each package imports only from the layers below it. Lazy, nested and type-only imports count too."""

import ast
from functools import cache
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import adrstats

PACKAGE_DIRECTORY = Path(adrstats.__file__).parent
LAYERS = (
    ("_errors", "_checks", "_typing", "_progress", "_parallel", "_optimize"),
    ("_linalg", "_data"),
    ("_families", "_terms", "_index_maps"),
    ("_solvers",),
    ("_selection",),
    ("_inference",),
    ("_estimation",),
    ("_formula",),
    ("_report", "_plotting"),
    ("_io",),
    ("_results", "_classical", "_api", "datasets"),
    ("__init__",),
    ("sklearn",),
)
RANKS = frozendict({name: rank for rank, layer in enumerate(LAYERS) for name in layer})


def parse_imports(source, package):
    """Return the absolute dotted name of everything that a module of this package imports."""
    names = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names |= {f"{module}.{alias.name}" for alias in node.names}
    return names


@cache
def get_imports():
    """Return (top-level package or module, file, imported name) for every import of adrstats."""
    imports = []
    for path in sorted(PACKAGE_DIRECTORY.rglob("*.py")):
        parts = path.relative_to(PACKAGE_DIRECTORY).with_suffix("").parts
        names = parse_imports(path.read_text(encoding="utf-8"), ".".join(["adrstats", *parts[:-1]]))
        imports += [(parts[0], "/".join(parts), name) for name in sorted(names)]
    return imports


def list_internal_imports():
    """Return (importer, file, imported) for each import between two top-level packages or modules."""
    edges = []
    for importer, file, name in get_imports():
        root, imported, *_ = [*name.split("."), "__init__"]
        if root == "adrstats" and imported != importer:
            edges.append((importer, file, imported if imported in RANKS else "__init__"))
    return edges


def test_parser_finds_every_form_of_import():
    source = "lazy import a.b\nlazy from c import d\nfrom ..e import f\ndef g():\n    import h\n"
    assert parse_imports(source, "adrstats._io") == {"a.b", "c.d", "adrstats.e.f", "h"}


def test_every_package_has_a_layer():
    assert {importer for importer, _, _ in get_imports()} == set(RANKS)


def test_no_import_from_a_higher_layer():
    edges = list_internal_imports()
    assert {
        (file, imported) for importer, file, imported in edges if RANKS[imported] > RANKS[importer]
    } == set()


def test_no_cycle_within_a_layer():
    graph = TopologicalSorter()
    for importer, _, imported in list_internal_imports():
        graph.add(importer, imported)
    assert set(graph.static_order()) == set(RANKS)


@pytest.mark.parametrize(("library", "expected"), [("patsy", {"_formula"}), ("clarabel", {"_solvers"})])
def test_library_is_confined_to_one_package(library, expected):
    assert {importer for importer, _, name in get_imports() if name.split(".")[0] == library} == expected


def test_numerical_packages_do_not_import_pandas():
    importers = {importer for importer, _, name in get_imports() if name.split(".")[0] == "pandas"}
    assert {importer for importer in importers if RANKS[importer] < RANKS["_estimation"]} == set()

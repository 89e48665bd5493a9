"""A library may change or drop a private name in any release."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# Documented, in spite of the underscore.
PUBLIC = {"_asdict", "_replace", "_fields", "_exit"}


def is_private(name):
    return name.startswith("_") and not name.endswith("__") and name not in PUBLIC


def defined_in(tree):
    for node in ast.walk(tree):
        match node:
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                yield name
            case ast.Name(id=name, ctx=ast.Store()):
                yield name
            case ast.Attribute(value=ast.Name(id="self" | "cls"), attr=name, ctx=ast.Store()):
                yield name


def library_imports(tree):
    """(the dotted name, the name that it is bound to) for all that is not ours."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0):
            for alias in node.names:
                dotted = ".".join(filter(None, [getattr(node, "module", None), alias.name]))
                if dotted.partition(".")[0] != "pipeline":
                    yield dotted, alias.asname or alias.name.partition(".")[0]


def private_names(tree, ours):
    """Those that are reached through a library, or that none of our own code defines."""
    imports = list(library_imports(tree))
    libraries = {bound for _, bound in imports}
    yield from (dotted for dotted, _ in imports if any(map(is_private, dotted.split("."))))
    for node in ast.walk(tree):
        match node:
            case (
                ast.Attribute(value=owner, attr=name)
                | ast.Call(
                    func=ast.Name(id="getattr" | "hasattr" | "setattr"),
                    args=[owner, ast.Constant(value=str(name)), *_],
                )
            ) if is_private(name):
                if name not in ours or ast.unparse(owner).partition(".")[0] in libraries:
                    yield name


def test_no_private_name_of_a_library_is_used():
    paths = [path for folder in ("pipeline", "dags") for path in (ROOT / folder).rglob("*.py")]
    trees = {str(path.relative_to(ROOT)): ast.parse(path.read_bytes()) for path in paths}
    ours = {name for tree in trees.values() for name in defined_in(tree)}
    found = [(path, name) for path, tree in trees.items() for name in private_names(tree, ours)]
    assert trees
    assert not found


@pytest.mark.parametrize(
    "source",
    [
        "import torch; torch._fused_adam_",
        "import torch as t; t.ops.mkldnn._ours",
        "import torch._dynamo",
        "from mlflow.store import _registry",
        "from pydantic._internal import fields",
        "client._tracking_client",
        "self._parameters",
        "getattr(client, '_tracking_client')",
    ],
)
def test_the_scan_finds_each_way_to_reach_one(source):
    assert list(private_names(ast.parse(source), ours={"_ours"}))

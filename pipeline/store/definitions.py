"""A module's top level: what gives each name its value, and what else its import does."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property

from pipeline.store.imports import PACKAGE, Source, Sources
from pipeline.store.syntax import (
    Form,
    Reference,
    assigned_name,
    does_nothing,
    dotted,
    form_of,
    imported_names,
    in_scope,
)

KEYED = False


@dataclass(frozen=True, eq=False)
class Statement:
    source: Source
    node: ast.stmt

    @cached_property
    def form(self) -> Form:
        return form_of(self.node, self.source)

    @cached_property
    def acts(self) -> bool:
        """Whether it plainly does more than give names their values."""
        return any(map(_acts, _run_on_import(self.node)))

    @cached_property
    def calls(self) -> list[Reference]:
        """What it calls on import, decorators included."""
        callees: list[ast.expr] = []
        for node in _run_on_import(self.node):
            callees += [node.func] if isinstance(node, ast.Call) else []
            callees += getattr(node, "decorator_list", [])
        paths = (dotted(_without_subscripts(callee)) for callee in callees)
        return [Reference(self.source.name, path, imported=False) for path in paths if path]


class Definitions:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.statements: list[Statement] = []
        self.names: dict[str, list[Statement | Reference]] = {}  # In the order of the file.
        self.stars: list[Reference] = []
        self.keyed = True
        for node in source.parse().body:
            self._add(Statement(source, node))

    def _add(self, statement: Statement) -> None:
        node, given = statement.node, list[tuple[str, Statement | Reference]]()
        if isinstance(node, ast.Assign) and dotted(node.targets[0]) == ("KEYED",):
            self.keyed = getattr(node.value, "value", None) is not False
        for part in in_scope([node]):
            imports = dict(imported_names(part, self.source))
            self.stars += [imports.pop("*")] if "*" in imports else []
            # An import under a condition depends on the condition too.
            names = filter(None, [assigned_name(part), *(imports if part is not node else ())])
            given += [*((name, statement) for name in names), *imports.items()]
        for name, meaning in given:
            if meaning not in self.names.setdefault(name, []):
                self.names[name].append(meaning)
        if not does_nothing(node):
            self.statements.append(statement)


@cache
def definitions_of(source: Source) -> Definitions:
    return Definitions(source)


def read_our_code() -> list[Form]:
    """All at once, for a process whose forks would each read their part of it."""
    paths = (path.relative_to(PACKAGE.parent).with_suffix("") for path in PACKAGE.rglob("*.py"))
    sources = map(
        Sources([]).find, (".".join(path.parts).removesuffix(".__init__") for path in paths)
    )
    modules = map(definitions_of, filter(None, sources))
    return [statement.form for one in modules if one.keyed for statement in one.statements]


def _run_on_import(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
        defaults = [*node.args.defaults, *filter(None, node.args.kw_defaults)]
        parts = [*getattr(node, "decorator_list", []), *defaults]
    else:
        parts = list(ast.iter_child_nodes(node))
    for part in parts:
        yield from _run_on_import(part)


def _acts(node: ast.AST) -> bool:
    if isinstance(node, ast.Attribute | ast.Subscript):
        return not isinstance(node.ctx, ast.Load)
    return isinstance(node, ast.Expr | ast.AugAssign) and not does_nothing(node)


def _without_subscripts(callee: ast.expr) -> ast.expr:
    """`HOOKS["a"].add` is as much the user's own as `HOOKS` is."""
    inner = callee
    while isinstance(inner, ast.Attribute | ast.Subscript):
        inner = inner.value
    return callee if dotted(callee) else inner

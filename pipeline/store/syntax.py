"""What a top-level statement does, in a form that is the same under every version of Python.

Left out are comments, layout, docstrings, imports and the annotations that nothing reads. Each name
from outside the statement leaves a hole, so the form says nothing of where that is defined.
"""

import ast
import hashlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pipeline.store.imports import Source, top_of

KEYED = False
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_IGNORED_FIELDS = {"annotation", "ctx", "kind", "returns", "simple", "type_comment"}
# With these, code finds definitions that it does not name.
_HOOKS = {"__globals__", "__init_subclass__", "__subclasses__", "metaclass"}


@dataclass(frozen=True)
class Reference:
    """A module, or the names that lead on from it."""

    module: str
    path: tuple[str, ...] = ()
    imported: bool = True  # If not, it is a global name of that module, or a built-in one.

    def then(self, path: Iterable[str]) -> Reference:
        return Reference(self.module, (*self.path, *path), self.imported)


# Each local name, with what it is if an import gives it.
_Scope = dict[str, list[Reference]]


@dataclass
class Form:
    digest: str = ""
    holes: list[list[Reference]] = field(default_factory=list)  # Each with all that it may be.
    sql_files: list[str] = field(default_factory=list)  # As patterns.
    has_hook: bool = False


def form_of(statement: ast.stmt, source: Source) -> Form:
    writer = _Writer(source)
    writer.write(statement, {})
    writer.form.digest = hashlib.sha256(" ".join(writer.words).encode()).hexdigest()
    return writer.form


def imported_names(node: ast.AST, source: Source) -> Iterator[tuple[str, Reference]]:
    """The names that an import gives. `*` stands for a whole module's."""
    if isinstance(node, ast.Import):
        for alias in node.names:
            module = alias.name if alias.asname else top_of(alias.name)
            yield alias.asname or module, Reference(source.absolute(module))
    elif isinstance(node, ast.ImportFrom):
        module = source.absolute(node.module, node.level)
        for alias in node.names:
            path = () if alias.name == "*" else (alias.name,)
            yield alias.asname or alias.name, Reference(module, path)


def in_scope(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """These and what lies within them, up to where another scope begins."""
    for node in nodes:
        yield node
        if not isinstance(node, (*_FUNCTIONS, *_COMPREHENSIONS, ast.Lambda, ast.ClassDef)):
            yield from in_scope(ast.iter_child_nodes(node))


def assigned_name(node: ast.AST) -> str | None:
    if isinstance(node, ast.Name):
        return None if isinstance(node.ctx, ast.Load) else node.id
    named = (*_FUNCTIONS, ast.ClassDef, ast.ExceptHandler, ast.MatchAs, ast.MatchStar)
    return node.name if isinstance(node, named) else None


def dotted(node: ast.AST) -> tuple[str, ...]:
    """The parts of `a.b.c`, and none of anything else."""
    if isinstance(node, ast.Attribute):
        return (*start, node.attr) if (start := dotted(node.value)) else ()
    return (node.id,) if isinstance(node, ast.Name) else ()


def does_nothing(node: Any) -> bool:
    constant = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return constant or isinstance(node, ast.Import | ast.ImportFrom | ast.Pass)


class _Writer:
    def __init__(self, source: Source) -> None:
        self._source, self.form = source, Form()
        self.words: list[str] = []

    def write(self, node: Any, scope: _Scope) -> None:
        if isinstance(node, list):
            self.words.append("[")
            for member in node:
                self.write(member, scope)
            self.words.append("]")
        elif not isinstance(node, ast.AST):
            self.form.has_hook |= isinstance(node, str) and node in _HOOKS
            self.words.append(ascii(node))
        elif not does_nothing(node) and not self._write_hole(node, scope):
            self._note_sql(node)
            self.words.append(f"({type(node).__name__}")
            for name, value, where in self._fields(node, scope):
                # A newer Python's new fields are empty in code that an older one can run.
                if value is not None and value != [] and name not in _IGNORED_FIELDS:
                    self.words.append(name)
                    self.write(value, where)
            self.words.append(")")

    def _write_hole(self, node: ast.AST, scope: _Scope) -> bool:
        path = dotted(node)
        if not path or assigned_name(node) or scope.get(path[0]) == []:
            return False
        meanings = scope.get(path[0]) or [Reference(self._source.name, path[:1], imported=False)]
        self.form.holes.append([meaning.then(path[1:]) for meaning in meanings])
        self.form.has_hook |= not _HOOKS.isdisjoint(path)
        self.words.append("?")
        return True

    def _fields(self, node: ast.AST, scope: _Scope) -> Iterator[tuple[str, Any, _Scope]]:
        """Each with the scope that it is read in."""
        fields, inner = dict(sorted(ast.iter_fields(node))), scope
        if isinstance(node, (*_FUNCTIONS, ast.Lambda)):
            inner = scope | self._locals(node)
        elif isinstance(node, ast.ClassDef):
            # Dataclasses and settings read their fields' annotations, even those in quotes.
            annotations = [one.annotation for one in node.body if isinstance(one, ast.AnnAssign)]
            fields["annotations"] = annotations + _unquoted(annotations)
            inner = scope | self._imports(node.body)
        elif isinstance(node, _COMPREHENSIONS):
            fields["first"] = node.generators[0].iter
            targets = in_scope(one.target for one in node.generators)
            inner = scope | {name: [] for name in filter(None, map(assigned_name, targets))}
        elif isinstance(node, ast.JoinedStr):  # Python 3.12 leaves empty pieces in some.
            fields["values"] = [one for one in node.values if getattr(one, "value", None) != ""]
        for name, value in fields.items():
            outer = name in ("args", "bases", "decorator_list", "first", "keywords")
            yield name, value, scope if outer else inner

    def _locals(self, function: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> _Scope:
        body = function.body if isinstance(function.body, list) else [function.body]
        nodes = list(in_scope(body))
        names = [one.arg for one in ast.iter_child_nodes(function.args) if isinstance(one, ast.arg)]
        scope: _Scope = {name: [] for name in [*names, *filter(None, map(assigned_name, nodes))]}
        for node in nodes:
            if isinstance(node, ast.Global):
                scope |= {one: [Reference(self._source.name, (one,), False)] for one in node.names}
            elif isinstance(node, ast.Nonlocal):
                scope = {name: one for name, one in scope.items() if name not in node.names}
        return scope | self._imports(body)

    def _imports(self, body: Iterable[ast.AST]) -> _Scope:
        scope: _Scope = {}
        for node in in_scope(body):
            for name, meaning in imported_names(node, self._source):
                if meaning not in scope.setdefault(name, []):
                    scope[name].append(meaning)
        return scope

    def _note_sql(self, node: ast.AST) -> None:
        if isinstance(node, ast.Constant | ast.JoinedStr):
            pieces = node.values if isinstance(node, ast.JoinedStr) else [node]
            text = [one.value if isinstance(one, ast.Constant) else "*" for one in pieces]
            if text and isinstance(text[-1], str) and text[-1].endswith(".sql"):
                self.form.sql_files.append("".join(map(str, text)))


def _unquoted(annotations: list[ast.expr]) -> list[ast.expr]:
    names: list[ast.expr] = []
    for annotation in annotations:
        if isinstance(annotation, ast.Constant) and isinstance(annotation.value, str):
            with suppress(SyntaxError):
                names.append(ast.parse(annotation.value, mode="eval").body)
    return names

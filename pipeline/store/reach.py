"""Finds the definitions that classes and functions can run, by following names through imports.

Definitions are numbered in the order they are met and refer to each other by number, so the
outcome does not depend on the name or the place of any module.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pipeline.store.definitions import Definitions, Statement, definitions_of
from pipeline.store.imports import Source, Sources, follow, is_ours, with_parents
from pipeline.store.syntax import Reference

KEYED = False
# With these, code finds definitions that it does not name.
_LOOKUPS = {*(f"builtins.{name}" for name in ("eval", "exec", "globals", "locals")), "sys.modules"}
# Any other call that a user's module makes on import may fill a registry or set a default.
_HARMLESS = {
    *("abc", "builtins", "collections", "contextlib", "dataclasses", "enum", "functools"),
    *("itertools", "logging.getLogger", "math", "os.path", "pathlib", "pydantic", "re", "typing"),
    *("numpy.array", "numpy.load", "torch.tensor", "torch.no_grad", "torch.inference_mode"),
}
_HARMFUL = {"builtins.setattr", "builtins.delattr", "builtins.vars", *_LOOKUPS}


@dataclass(frozen=True)
class _Global:
    """A top-level name of a module or, without a name, the whole module."""

    module: str
    name: str | None = None


@dataclass(frozen=True)
class _Outside:
    """A member of a library, or of Python."""

    dotted: str


_Target = tuple[_Global | _Outside, tuple[str, ...]]  # With the attributes that are read of it.


class Reach:
    def __init__(self, roots: Sequence[Any], unused: Iterable[Any] = ()) -> None:
        self._sources = Sources(roots)
        self._unused = {self._resolve(_reference(one))[0] for one in unused}
        self._numbers: dict[_Global | Statement, int] = {}
        self._met: list[_Global | Statement] = []
        self._their_imports: set[str] = set()
        self.statements: list[Statement] = []
        self._theirs = self._users_modules(root.__module__ for root in roots)

        self.outline: list[Any] = [self._mention(_reference(root)) for root in roots]
        for module in self._theirs:
            self._meet_effects(module)
        for one in self._met:  # Which grows on the way.
            self.outline.append(
                self._name(one) if isinstance(one, _Global) else self._statement(one)
            )
        self.outline += filter(None, map(self._order, self._theirs))
        self.libraries = self._sources.libraries(self._their_imports)

    def _users_modules(self, first: Iterable[str]) -> list[Definitions]:
        """All that these import, whether or not a name of them is used."""

        def read(name: str) -> Source | None:
            source = self._sources.find(name)
            return None if not source or source.is_ours else source

        found = map(definitions_of, follow(filter(None, map(read, first)), read).values())
        return [module for module in found if module.keyed]

    def _module(self, name: str) -> Definitions | None:
        source = self._sources.find(name)
        return definitions_of(source) if source else None

    def _meet(self, one: _Global | Statement) -> int:
        if one not in self._numbers:
            self._numbers[one] = len(self._met)
            self._met.append(one)
        return self._numbers[one]

    def _meet_effects(self, module: Definitions) -> None:
        for statement in filter(self._has_effect, module.statements):
            self._meet(statement)

    def _has_effect(self, statement: Statement) -> bool:
        if statement.acts or statement.source.is_ours:
            return statement.acts
        return statement.form.has_hook or not all(map(self._is_harmless, statement.calls))

    def _order(self, module: Definitions) -> list[int]:
        """The order of a module's statements counts once one can change what another reads."""
        met = [statement for statement in module.statements if statement in self._numbers]
        given_twice = any(len(set(met).intersection(one)) > 1 for one in module.names.values())
        counts = given_twice or any(map(self._has_effect, met))
        return [self._numbers[statement] for statement in met] if counts else []

    def _is_harmless(self, callee: Reference) -> bool:
        target, _ = self._resolve(callee)
        if isinstance(target, _Global):
            return is_ours(target.module)
        names = with_parents(target.dotted)
        return not _HARMLESS.isdisjoint(names) and _HARMFUL.isdisjoint(names)

    def _mention(self, reference: Reference, within: Definitions | None = None) -> Any:
        target, attributes = self._resolve(reference)
        if isinstance(target, _Outside):
            if within and not within.source.is_ours:
                self._their_imports.update([target.dotted, *(one.module for one in within.stars)])
            if within and not _LOOKUPS.isdisjoint(with_parents(target.dotted)):
                self._meet_all(within)
            return target.dotted
        module = self._module(target.module)
        if target in self._unused or (module and not module.keyed):
            return [target.name, *attributes]
        return [self._meet(target), *attributes]

    def _meet_all(self, within: Definitions) -> None:
        for module in [within] if within.source.is_ours else self._theirs:
            self._meet(_Global(module.source.name))

    def _name(self, one: _Global) -> Any:
        module = self._module(one.module)
        if one.name is None:
            return self._whole(one.module, module)
        assert module
        if module.source.is_ours:
            self._meet_effects(module)
        return [
            self._meet(given) if isinstance(given, Statement) else self._mention(given, module)
            for given in self._meanings(module, one.name)
        ]

    def _whole(self, name: str, module: Definitions | None) -> Any:
        below = [one.source.name for one in self._theirs if one.source.name.startswith(f"{name}.")]
        members = [*module.names] if module else []
        return [
            [[one, self._mention(Reference(name, (one,)), module)] for one in sorted(members)],
            [self._mention(star, module) for star in module.stars] if module else [],
            [[one.removeprefix(name), self._meet(_Global(one))] for one in below],
        ]

    def _statement(self, statement: Statement) -> Any:
        self.statements.append(statement)
        module, form = definitions_of(statement.source), statement.form
        if form.has_hook:
            self._meet_all(module)
        return [form.digest, [[self._mention(one, module) for one in hole] for hole in form.holes]]

    def _resolve(self, reference: Reference) -> _Target:
        """Sees through imports, to where the value is made."""
        seen = set()
        while self._sources.is_code(reference.module):
            name, path, module = reference.module, reference.path, self._module(reference.module)
            meanings = list(self._meanings(module, path[0])) if module and path else []
            if (name, path[:1]) in seen:  # As after `from . import a` in a package.
                meanings = []
            seen.add((name, path[:1]))
            if len(meanings) == 1 and isinstance(meanings[0], Reference):
                reference = meanings[0].then(path[1:])
            elif meanings:
                return _Global(name, path[0]), path[1:]
            elif any(self._module(f"{name}.{one}") for one in with_parents(".".join(path)) if one):
                reference = Reference(f"{name}.{path[0]}", path[1:])
            elif reference.imported:
                return _Global(name), path
            else:
                reference = Reference("builtins", path)
        return _Outside(".".join([reference.module, *reference.path])), ()

    def _meanings(
        self, module: Definitions, name: str, asked: tuple[Definitions, ...] = ()
    ) -> Iterator[Statement | Reference]:
        """All that may give the name its value. A star is taken to bring all that it could."""
        yield from module.names.get(name, [])
        for star in module.stars:
            other = self._module(star.module)
            if other and other not in asked:
                defined = any(self._meanings(other, name, (*asked, module)))
                if defined or self._module(f"{star.module}.{name}"):
                    yield star.then([name])


_OF_OUR_CODE: dict[tuple[tuple[Reference, ...], ...], Reach] = {}


def reach_of(roots: Sequence[Any], unused: Sequence[Any] = ()) -> Reach:
    """Our own code is read once in a process, so what it reaches is worked out once."""
    if not all(is_ours(one.__module__) for one in (*roots, *unused)):
        return Reach(roots, unused)
    key = tuple(tuple(map(_reference, some)) for some in (roots, unused))
    if key not in _OF_OUR_CODE:
        _OF_OUR_CODE[key] = Reach(roots, unused)
    return _OF_OUR_CODE[key]


def _reference(root: Any) -> Reference:
    """A nested function or class stands for the top-level one that holds it."""
    return Reference(root.__module__, (root.__qualname__.partition(".")[0],))

"""Keeps the author out of an artefact: prose is dropped, and the text that is left is searched."""

import ast
import getpass
import os
import platform
import pwd
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from pipeline.store.imports import Source

_CREDITS = re.compile(r"__(authors?|contact|copyright|credits|email|license|maintainer|url)__")
# Accounts and machines that many share, and that code has other reasons to name.
_COMMON = {
    *("admin", "app", "cpu", "cuda", "data", "gpu", "home", "localhost", "main", "model"),
    *("root", "runner", "test", "tmp", "train", "user"),
}
_ADDRESS = re.compile(r"[\w.+-]+@[A-Za-z][\w-]*\.[A-Za-z]{2,}|\b(s3|gs|file|ssh)://\S+")
_PATH = re.compile(r"(?<![\w.:/}~*)\]-])(~\w*|/[\w.-]+)/[^\s'\"]+|\b[A-Z]:\\\S+")


def without_prose(source: Source) -> ast.Module:
    """It has no comments, docstrings, credits or `__main__` block, none of which a run reads."""
    tree = source.parse()
    for node in ast.walk(tree):
        for field in ("body", "orelse", "finalbody"):
            if (block := getattr(node, field, None)) and isinstance(block, list):
                setattr(node, field, [one for one in block if not _is_prose(one)] or [ast.Pass()])
    return tree


def _is_prose(node: ast.stmt) -> bool:
    match node:
        case ast.Expr(value=ast.Constant()):
            return True
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return bool(_CREDITS.fullmatch(name))
    return False


def texts_of_code(node: ast.AST) -> Iterator[tuple[int, str]]:
    """Each string, with its line."""
    if isinstance(node, ast.JoinedStr):
        yield node.lineno, ast.unparse(node)
    elif isinstance(node, ast.Constant) and isinstance(node.value, str | bytes):
        yield node.lineno, os.fsdecode(node.value)
    else:
        for child in ast.iter_child_nodes(node):
            yield from texts_of_code(child)


def texts_of_values(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for one in value.values() if isinstance(value, dict) else value:
            yield from texts_of_values(one)


def giveaways(texts: Iterable[tuple[str, str]]) -> Iterator[str]:
    """Of each (place, text), the paths, addresses and names that could tell who wrote it."""
    names = [re.compile(rf"(?<![^\W_]){re.escape(one)}(?![^\W\d_])", re.I) for one in _own_names()]
    for place, text in texts:
        paths = [match for match in _PATH.finditer(text) if _is_a_folder(match[1])]
        others = (pattern.search(text) for pattern in (_ADDRESS, *names))
        if found := next(filter(None, [*paths, *others]), None):
            yield f"{place} holds '{found[0]}'"


def _is_a_folder(top: str | None) -> bool:
    """Unlike the start of "/users/items", which may be a pattern or a key."""
    return not top or top[0] == "~" or top in ("/home", "/Users") or os.access(top, os.F_OK)


def _own_names() -> list[str]:
    names = [platform.node().partition(".")[0], Path.home().name]
    with suppress(KeyError, OSError):  # A container's user may have no name.
        names.append(getpass.getuser())
        names.append(pwd.getpwuid(os.getuid()).pw_gecos.partition(",")[0])
    return [name for name in names if len(name) > 2 and name.lower() not in _COMMON]

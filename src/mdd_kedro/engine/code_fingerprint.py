"""The fingerprint of the code that a function can reach, and of the libraries that this code uses.

The source is read, never run, so a lazy import of PyTorch costs nothing here. From the function,
every name is followed to its definition, in this package or in the user's own modules; a class counts
whole. Comments, docstrings and layout do not count. An installed library counts by its version.
"""

import ast
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any

from mdd_kedro.engine.fingerprint import fingerprint

_ROOT = Path(__file__).parents[2]
_PACKAGE = "mdd_kedro"
_WHOLE = "*"
_UNDERLYING = {"numpy", "scipy"}  # other libraries compute with these
# These spare a search of everything installed.
_DISTRIBUTIONS = {"sklearn": ["scikit-learn"], "yaml": ["PyYAML"], "PIL": ["pillow"]}
_TEMPLATES = (".html", ".css", ".jinja", "references.yml")

Name = tuple[str, str]
"""A module, and a name defined in it or ``_WHOLE``."""


@dataclass(frozen=True)
class _Module:
    definitions: dict[str, list[ast.stmt]]
    imports: dict[str, list[Name]]  # wherever in the module they stand
    effects: list[ast.stmt]  # statements that run on import and define nothing


@cache
def _root(library: str) -> Path | None:
    """The folder from which a top-level module is imported, unless it is an installed library."""
    if library == _PACKAGE:
        return _ROOT
    spec = None if library in (*sys.stdlib_module_names, "__main__") else find_spec(library)
    places = [] if spec is None else [*(spec.submodule_search_locations or []), spec.origin]
    if not any(places):
        return None
    folder = Path(str(places[0])).parent
    return None if {"site-packages", "dist-packages"} & set(folder.parts) else folder


def _is_followed(module: str) -> bool:
    return _root(module.partition(".")[0]) is not None


def _source_file(module: str) -> Path | None:
    if (root := _root(module.partition(".")[0])) is None:
        return None
    path = root.joinpath(*module.split("."))
    files = (path.with_suffix(".py"), path / "__init__.py")
    return next((file for file in files if file.is_file()), None)


def _is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _imported(node: ast.Import | ast.ImportFrom, package: str) -> Iterator[tuple[str, Name]]:
    """Each name that the statement binds, and what it stands for."""
    if isinstance(node, ast.Import):
        for alias in node.names:
            yield alias.asname or alias.name.partition(".")[0], (alias.name, _WHOLE)
        return
    module = resolve_name("." * node.level + (node.module or ""), package)
    for alias in node.names:
        is_module = _source_file(f"{module}.{alias.name}") is not None
        source = (f"{module}.{alias.name}", _WHOLE) if is_module else (module, alias.name)
        yield alias.asname or alias.name, source


def _defined(statement: ast.stmt) -> list[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return [statement.name]
    if not isinstance(statement, ast.Assign | ast.AnnAssign | ast.TypeAlias):
        return []
    stored = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
    return [node.id for node in stored if isinstance(node.ctx, ast.Store)]


def _is_only_imports(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.If):
        return all(map(_is_only_imports, statement.body + statement.orelse))
    return isinstance(statement, ast.Import | ast.ImportFrom)


@cache
def _parse(file: Path, module_name: str) -> _Module:
    tree = ast.parse(file.read_bytes())
    package = module_name if file.name == "__init__.py" else module_name.rpartition(".")[0]
    module = _Module(defaultdict(list), defaultdict(list), [])
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for name, source in _imported(node, package):
                module.imports[name].append(source)
        elif isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = [statement for statement in node.body if not _is_docstring(statement)]
    for statement in tree.body:
        for name in (names := _defined(statement)):
            module.definitions[name].append(statement)
        if not names and not _is_only_imports(statement):
            module.effects.append(statement)
    return module


def _mentions(tree: ast.AST) -> Iterator[tuple[str, str]]:
    """Each name in use, with the attribute taken from it. Quoted annotations count too."""
    owners = {}
    for node in ast.walk(tree):  # a parent comes before its children
        if isinstance(node, ast.Attribute):
            owners[node.value] = node.attr
        elif isinstance(node, ast.Name):
            yield node.id, owners.get(node, _WHOLE)
        annotation = getattr(node, "annotation", None) or getattr(node, "returns", None)
        if isinstance(annotation, ast.Constant) and isinstance(annotation.value, str):
            yield from _mentions(ast.parse(annotation.value))


@cache
def _look_up(module_name: str, name: str) -> tuple[str, frozenset[Name]]:
    """The code behind a name, and the names that it leads to."""
    file = _source_file(module_name)
    if file is None:
        return "", frozenset()
    module = _parse(file, module_name)
    if name == _WHOLE:
        return "", frozenset((module_name, own) for own in module.definitions)
    statements = module.definitions.get(name, []) + module.effects
    leads = {*module.imports.get(name, []), *module.imports.get(_WHOLE, [])}
    for used, attribute in (one for statement in statements for one in _mentions(statement)):
        if used in module.definitions:
            leads.add((module_name, used))
        for source, original in module.imports.get(used, []):
            is_outermost = source.startswith(f"{used}.")  # as in `import package.module`
            is_narrowed = original == _WHOLE and not is_outermost  # as in `splits.deal`
            leads.add((source, attribute if is_narrowed else original))
    return fingerprint([ast.dump(statement) for statement in statements]), frozenset(leads)


def _reachable(roots: set[Name]) -> set[Name]:
    found: set[Name] = set()
    while roots := roots - found:
        found |= roots
        own = (name for name in roots if _is_followed(name[0]))
        roots = {lead for name in own for lead in _look_up(*name)[1]}
    return found


@cache
def _versions(library: str) -> list[str]:
    try:
        return [metadata.version(name) for name in _DISTRIBUTIONS.get(library, [library])]
    except metadata.PackageNotFoundError:
        names = metadata.packages_distributions().get(library, [])
        return [metadata.version(name) for name in names]


def _templates(module: str) -> dict[str, str]:
    folder = _ROOT.joinpath(*module.split(".")).parent
    files = [*folder.glob("[!.]*"), *folder.glob("templates/[!.]*")]
    return {file.name: file.read_text("utf-8") for file in files if file.name.endswith(_TEMPLATES)}


def name_of(definition: Callable[..., Any]) -> Name:
    """Where a function or class is defined. One inside another counts as the outermost."""
    return definition.__module__, definition.__qualname__.partition(".")[0]


@cache
def code_of(*starts: Callable[..., Any] | Name) -> str:
    names = _reachable({start if isinstance(start, tuple) else name_of(start) for start in starts})
    own = sorted(name for name in names if _is_followed(name[0]))
    libraries = {module.partition(".")[0] for module, _ in names if not _is_followed(module)}
    libraries = (libraries | _UNDERLYING) - sys.stdlib_module_names
    renderers = [
        name[0]
        for name in own
        if name[0].startswith(_PACKAGE) and ("jinja2", "PackageLoader") in _look_up(*name)[1]
    ]
    return fingerprint(
        [(name, _look_up(*name)[0]) for name in own],
        {library: _versions(library) for library in libraries},
        [_templates(module) for module in renderers],
        sys.version_info[:2],
    )

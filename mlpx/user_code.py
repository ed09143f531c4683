"""A digest of the code behind `package.module:name`, so that a study can tell when it has been edited.

It covers the statements that the name depends on, through the user's other modules too. Comments, layout,
docstrings and the rest of the file play no part.
"""

import ast
import hashlib
import inspect
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from importlib.util import resolve_name
from pathlib import Path
from textwrap import dedent, indent
from types import ModuleType

DEFINITIONS = ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef
LIBRARY_FOLDERS = {
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    str(Path(__file__).parent),
}
EVERYTHING = "*"

# Python goes on running a module as it was when imported, so its file is read once for each import.
_PARSED: dict[str, tuple[object, list[ast.stmt]]] = {}


def code_digest(path: str) -> str | None:
    """This imports the module. None if that fails."""
    module, _, name = path.partition(":")
    try:
        import_module(module)
    except Exception:
        return None
    needed: dict[tuple[object, ...], str] = {}
    waiting, seen = [(module, name.partition(".")[0])], set()
    while waiting:
        if (wanted := waiting.pop()) in seen or not _is_users(wanted[0], module):
            continue
        seen.add(wanted)
        home, name = sys.modules[wanted[0]], wanted[1]
        for number, statement in enumerate(_statements(home)):
            if name == EVERYTHING or {name, EVERYTHING} & _sets(statement):
                # Importing one more name changes nothing for the others.
                sources = list(_imports(statement, home, name))
                plain = isinstance(statement, ast.Import | ast.ImportFrom)
                needed[home.__name__, number, *[name] * plain] = (
                    repr(sources) if plain else ast.unparse(statement)
                )
                waiting += [*sources, *((home.__name__, used) for used in _uses(statement))]
    return hashlib.sha256(
        "\n".join(needed[key] for key in sorted(needed, key=lambda key: (len(key), key[2:], key))).encode()
    ).hexdigest()[:16]


def _is_users(module: str, first: str) -> bool:
    """Whether a module is in the package that was named, or is no installed library."""
    if module not in sys.modules:
        return False
    file = getattr(sys.modules[module], "__file__", None)
    own = (
        file is not None
        and "site-packages" not in file
        and not any(map(Path(file).is_relative_to, LIBRARY_FOLDERS))
    )
    return own or module.partition(".")[0] == first.partition(".")[0]


def _statements(module: ModuleType) -> list[ast.stmt]:
    if getattr(module, "__file__", None) is None:
        return _parse("\n".join(_defined_live(vars(module), module.__name__)))
    if module.__name__ not in _PARSED or _PARSED[module.__name__][0] is not module.__spec__:
        source = ""
        with suppress(OSError, TypeError):  # A compiled module has none.
            source = inspect.getsource(module)
        _PARSED[module.__name__] = module.__spec__, _parse(source)
    return _PARSED[module.__name__][1]


def _defined_live(names: dict[str, object], module: str) -> Iterator[str]:
    """A notebook has no file, so its definitions are put together from what it holds now."""
    for name, value in list(names.items()):
        if isinstance(value, int | float | str) and name.isidentifier():
            yield f"{name} = {value!r}"
        elif inspect.isclass(value) and value.__module__ == module and value.__name__ == name:
            methods = {key: one for key, one in vars(value).items() if not inspect.isclass(one)}
            yield f"class {name}:\n" + indent("\n".join(["pass", *_defined_live(methods, module)]), "    ")
        elif inspect.isfunction(value) and value.__module__ == module and value.__name__ == name:
            with suppress(OSError):
                yield dedent(inspect.getsource(value))


def _parse(source: str) -> list[ast.stmt]:
    try:
        tree = ast.parse(source)
    except SyntaxError:  # The file has been edited since it was imported.
        return []
    for node in ast.walk(tree):
        if isinstance(node, DEFINITIONS) and ast.get_docstring(node) is not None:
            node.body = node.body[1:]
    return tree.body


def _sets(statement: ast.stmt) -> set[str]:
    """The module's names that a statement defines or changes, as `WIDTH = 8` and `SIZES["a"] = 8` do."""
    if isinstance(statement, DEFINITIONS):
        return {statement.name}
    names = set()
    for node in ast.walk(statement):
        if isinstance(node, DEFINITIONS):
            names.add(node.name)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(getattr(node, "ctx", None), ast.Store):
            while isinstance(node, ast.Attribute | ast.Subscript):
                node = node.value
            names |= {node.id} if isinstance(node, ast.Name) else set()
    return names


def _uses(statement: ast.stmt) -> set[str]:
    """The module's names that a statement reads. A function's own variables are not among them."""
    nodes = list(ast.walk(statement))
    read = {node.id for node in nodes if isinstance(node, ast.Name)}
    own = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    own |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    return read - own if isinstance(statement, DEFINITIONS) else read


def _imports(statement: ast.stmt, home: ModuleType, name: str) -> Iterator[tuple[str, str]]:
    """The (module, name) that an import binds to `name`, or all that another statement imports within it."""
    for node in ast.walk(statement):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        for alias in node.names:
            bound = alias.asname or alias.name.partition(".")[0]
            if node is statement and EVERYTHING not in (name, bound) and name != bound:
                continue
            if isinstance(node, ast.Import):
                yield alias.name, EVERYTHING
                continue
            with suppress(ImportError):
                module = resolve_name("." * node.level + (node.module or ""), home.__package__)
                yield from (
                    (module, name if bound == EVERYTHING else alias.name),
                    (f"{module}.{alias.name}", EVERYTHING),
                )

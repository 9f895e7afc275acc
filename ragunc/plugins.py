"""Functions that a config names as `target`, ours or the user's. Their keyword-only arguments are their config."""

import inspect
import sys
from collections.abc import Callable, Mapping
from functools import cache
from importlib import import_module, util
from pathlib import Path
from types import ModuleType
from typing import Any, get_type_hints

from pydantic import create_model

from ragunc.errors import UserError
from ragunc.files import digest
from ragunc.settings import Settings, validated


def load_target(target: str) -> Any:
    """`package.module:name`, or `path/to/file.py:name`."""
    home, _, name = target.rpartition(":")
    if not home:
        raise UserError(f"target={target} names no function: write path/to/file.py:name or package.module:name.")
    try:
        if home.endswith(".py"):
            path = Path(home).expanduser().absolute()
            module = _import_file(path, path.read_text(encoding="utf-8"))
        else:
            module = import_module(home)
    except (FileNotFoundError, ModuleNotFoundError) as error:
        raise UserError(f"target={target} did not load ({error}): check it from the folder that you run in.") from error
    if not hasattr(module, name):
        raise UserError(f"{home} defines no {name}: check target={target}.")
    return getattr(module, name)


def target_identity(target: str) -> str:
    """Our own code carries result versions. A user's is identified by its source, so that an edit reruns it."""
    home, _, name = target.rpartition(":")
    if home.startswith("ragunc.") and not home.endswith(".py"):
        return name
    path = Path(home).expanduser() if home.endswith(".py") else Path(inspect.getfile(import_module(home)))
    return f"{name}-{digest(path.read_text(encoding='utf-8'))}"


def parameters(function: Callable[..., Any], given: Mapping[str, Any], group: str) -> Settings:
    """`given`, checked against the function's keyword-only arguments, with their defaults filled in."""
    return validated(_schema(function), given, under=group)


@cache
def _schema(function: Callable[..., Any]) -> type[Settings]:
    hints = get_type_hints(function, include_extras=True)
    fields: dict[str, Any] = {
        name: (hints.get(name, Any), ... if argument.default is argument.empty else argument.default)
        for name, argument in inspect.signature(function).parameters.items()
        if argument.kind is argument.KEYWORD_ONLY
    }
    return create_model("Parameters", __base__=Settings, **fields)


@cache
def _import_file(path: Path, source: str) -> ModuleType:
    """Compiled here: Python's own bytecode cache can miss an edit that is made within a second."""
    spec = util.spec_from_file_location(f"ragunc_plugin_{digest([str(path), source])}", path)
    assert spec is not None
    module = sys.modules[spec.name] = util.module_from_spec(spec)
    exec(compile(source, path, "exec"), module.__dict__)
    return module

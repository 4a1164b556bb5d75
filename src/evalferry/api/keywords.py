"""Helps a public function pass its keywords on without listing them a second time."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


def keywords_of(arguments: Mapping[str, Any], *, without: tuple[str, ...]) -> dict[str, Any]:
    """A function's arguments as one flat dict, with those in its `**options`.

    `arguments` is the function's `locals()`, taken before it sets any variable.
    """
    named = {name: value for name, value in arguments.items() if name not in (*without, "options")}
    return named | dict(arguments["options"])


def also_takes(other: Callable[..., Any]) -> Callable[[Function], Function]:
    """Make `help` and notebooks list the other function's keywords in place of this function's `**options`."""

    def extended(function: Function) -> Function:
        own = inspect.signature(function)
        kept = [one for one in own.parameters.values() if one.kind != one.VAR_KEYWORD]
        theirs = inspect.signature(other).parameters.values()
        more = [one for one in theirs if one.kind >= one.KEYWORD_ONLY and one.name not in {one.name for one in kept}]
        function.__signature__ = own.replace(parameters=[*kept, *more])  # type: ignore[attr-defined]
        return function

    return extended

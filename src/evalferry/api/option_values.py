"""Turns an option's value, from the command line or from TOML, into the value of the library's keyword."""

from pathlib import Path
from typing import Any, get_origin

from evalferry.diagnostics import show, usage_error
from evalferry.options import Flag, config_key, spelled


def from_command_line(keyword: str, flag: Flag, value: Any) -> Any:
    """`value` is already of the type that the flag takes. A flag such as --no-text turns its keyword off."""
    if spelled(keyword, flag).startswith("--no-"):
        return not value
    return flag.parse(value) if flag.parse else value


def from_toml(keyword: str, flag: Flag, value: object, *, folder: Path) -> Any:
    """Check a value from a configuration file in `folder`, and read it as if its flag had been given.

    A repeatable option takes one value or a list. If its flag takes NAME=NUMBER, it also takes a table of numbers.
    """
    import msgspec

    if get_origin(flag.takes) is list:
        value = _assignment_texts(value) if "=" in (flag.metavar or "") else _listed(value)
    try:
        checked = msgspec.convert(value, flag.takes, dec_hook=lambda _, path: folder / path)
    except msgspec.ValidationError:
        expected = "true or false" if flag.takes is bool else flag.metavar or "another value"
        raise usage_error(f"{config_key(keyword, flag)} is {show(value)}; expected {expected}") from None
    return from_command_line(keyword, flag, checked)


def _assignment_texts(value: object) -> list[str]:
    if isinstance(value, dict):
        return [f"{name}={number}" for name, number in value.items()]
    return [str(one) for one in _listed(value)]


def _listed(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]

"""How a section declares its keys, and how text becomes a section and a section text.

A section is a frozen dataclass. Each field made by `key` is one key of the file. A field made by
`parameter_keys` collects the keys that name parameters. `__post_init__` checks keys against each other.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from mpirift.config.values import as_setting
from mpirift.parameters.parameter import Parameter, declared
from mpirift.spelling import suggestion


class BadKey(ValueError):
    """A key's value cannot be used. The reader adds the file and the section."""

    def __init__(self, key: str, cause: str) -> None:
        super().__init__(f"{key}: {cause}")
        self.key, self.cause = key, cause


@dataclass(frozen=True)
class _Key:
    parse: Callable[..., Any]
    write: Callable[[Any], str]
    identity: bool | Callable[[Any], str]
    in_folder: bool

    def text(self, value: Any, identity: bool) -> str:
        if identity and callable(self.identity):
            return self.identity(value)
        is_file = isinstance(value[0] if isinstance(value, tuple) else value, Path)
        return "a file" if identity and is_file else self.write(value)


def key(
    parse: Callable[..., Any],
    default: Any = None,
    *,
    write: Callable[[Any], str] = as_setting,
    identity: bool | Callable[[Any], str] = True,
    in_folder: bool = False,
) -> Any:
    """Declare a key.

    `parse` takes the text and, with `in_folder`, the config's folder too; `write` inverts it. Without `identity`,
    the key may change between a run and its resumption. A function there writes what must not change.
    """
    return field(default=default, metadata={"key": _Key(parse, write, identity, in_folder)})


def parameter_keys(
    known: Iterable[str],
    parser: Callable[[Parameter], Callable[..., Any]],
    *,
    write: Callable[[Any], str] = as_setting,
    identity: Callable[[Any], str] | None = None,
    in_folder: bool = False,
) -> Any:
    """Declare the field `parameters`: a dict of the `known` ones that are given, and of all unknown keys.

    Those may be a model's own parameters, and `Config.parameters` checks them once the model is loaded.
    `parser` gives each its `parse`, and the rest is as for `key`.
    """
    return field(
        default_factory=dict, metadata={"known": tuple(known), "each": _Key(parser, write, identity or True, in_folder)}
    )


def key_names(section: Any) -> list[str]:
    """Return the keys of a section or of its class."""
    by_field = ([item.name] if "key" in item.metadata else item.metadata.get("known", ()) for item in fields(section))
    return [name for names in by_field for name in names]


def unknown_key(name: str, known: list[str]) -> BadKey:
    """Return the error for a key that is not among `known`."""
    return BadKey(name, f"unknown key{suggestion(name, known) or '; the keys are ' + ', '.join(known)}")


def parse_section(kind: type, texts: Mapping[str, str], folder: Path) -> Any:
    """Return the section of class `kind` that `texts` describe, or raise BadKey."""
    metadata, known = {item.name: item.metadata for item in fields(kind)}, key_names(kind)
    values: dict[str, Any] = {}
    for name, text in texts.items():
        if name not in known and "parameters" not in metadata:
            raise unknown_key(name, known)
        if name in known and not text:
            raise BadKey(name, "has no value; give one, or remove the line to take the default")
        try:
            if name in metadata and (spec := metadata[name].get("key")):
                values[name] = spec.parse(text, folder) if spec.in_folder else spec.parse(text)
            else:
                spec = metadata["parameters"]["each"]
                parse = spec.parse(declared(name) if name in known else Parameter(name))
                values.setdefault("parameters", {})[name] = parse(text, folder) if spec.in_folder else parse(text)
        except ValueError as error:
            hint = suggestion(name, known) or f", and no value for a model's own parameter: {error}"
            raise BadKey(name, str(error) if name in known else f"unknown key{hint}") from None
    try:
        return kind(**values)
    except BadKey as error:
        # A key that seems to be missing is more likely misspelt.
        for name in texts:
            if name not in known and error.key not in texts and suggestion(name, [error.key]):
                raise unknown_key(name, known) from None
        raise


def section_texts(section: Any, identity: bool = False) -> Iterator[tuple[str, str | None]]:
    """Yield each key and its text, or None where it is unset.

    With `identity`, only the keys that change the result, and no paths: a file counts by its content.
    """
    for item in fields(section):
        value = getattr(section, item.name)
        if known := item.metadata.get("known"):
            names = [*(name for name in known if name in value), *sorted(value.keys() - known)]
            yield from ((name, item.metadata["each"].text(value[name], identity)) for name in names)
        elif (spec := item.metadata.get("key")) and (spec.identity or not identity):
            yield item.name, None if value is None or value == () else spec.text(value, identity)

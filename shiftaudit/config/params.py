"""Reading and editing YAML settings, with errors that say where."""

from __future__ import annotations

import io
import re
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.comments import CommentedMap, merge_attrib

from shiftaudit.config.sections import Settings
from shiftaudit.errors import InputError
from shiftaudit.stats.graph import Graph, GraphSpec

MAX_BYTES = 1_000_000
MAX_VALUES = 2_000_000
SECRET_ARGUMENT = r"pass|pwd|token|secret|key$"

Model = TypeVar("Model", bound=BaseModel)

Changes = dict[str, dict[str, object] | str | float | None]


def read_yaml(path: Path, kind: str = "safe") -> Any:
    if not path.is_file():
        raise InputError(f"{path}: no such file. Check the path.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes. Put shared settings in `defaults`.")
    try:
        content = YAML(typ=kind).load(path)
        _check_expanded_size(content, path)
    except (YAMLError, RecursionError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        # The parser's message quotes the line, which may hold a secret.
        mark = getattr(error, "problem_mark", None)
        problem = re.sub(r" with value .*", "", getattr(error, "problem", None) or "it is not UTF-8 YAML", flags=re.S)
        raise InputError(f"{path}{f', line {mark.line + 1}' if mark else ''}: {problem}. Correct the YAML.") from None
    return content


def _check_expanded_size(content: Any, path: Path) -> None:
    """Aliases can make a small file stand for a vast one."""
    pending = [content]
    for _ in range(MAX_VALUES):
        if not pending:
            return
        value = pending.pop()
        if isinstance(value, dict | list):
            pending.extend(value.values() if isinstance(value, dict) else value)
        if len(pending) > MAX_VALUES:
            break
    raise InputError(f"{path} expands to more than {MAX_VALUES:,} values. Use fewer aliases.")


def validate_model(model: type[Model], content: Any, origin: object) -> Model:
    try:
        return model.model_validate(content)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        message = first["msg"].removeprefix("Value error, ")
        message = {"missing": "This is required.", "model_type": "This must be a mapping of keys to values."}.get(
            first["type"], message
        )
        location = ".".join(str(part) for part in first["loc"] if "[" not in str(part) or first["loc"].index(part) == 1)
        raise InputError(": ".join(filter(None, [str(origin), location, message]))) from None


def read_settings(path: Path) -> Settings:
    return validate_model(Settings, read_yaml(path), path)


def has_secrets(path: Path) -> bool:
    """Whether the settings have credentials in a URL or in `connect_args`, or
    an address to notify that is not a variable or a block."""
    deployments = read_settings(path).deployments.values()
    secrets = [channel for deployment in deployments for channel in deployment.notify]
    for feed in (table.feed for deployment in deployments for table in deployment.growing if table.feed):
        secrets += [str(value) for name, value in feed.connect_args.items() if re.search(SECRET_ARGUMENT, name, re.I)]
    is_literal = any(not re.search(r"^block:|\$\{?\w", secret) for secret in secrets)
    text = re.sub(r":\$\{\w+\}@", "@", path.read_text(errors="replace"))
    return is_literal or bool(re.search(r"://[^/\s:]*:\S*@|https?://[^/\s]*@|://\S*\?", text))


def with_deployment(path: Path, entry: str) -> str:
    """The settings' text with one more deployment, which `entry` gives as YAML."""
    content = read_yaml(path, "rt")
    content["deployments"].update(YAML().load(entry))
    return _dump_checked(content, path)


def with_changes(path: Path, name: str, changes: Changes) -> str:
    """The settings' text with some keys of one deployment's sections changed, and its comments and layout kept.

    A key whose value is empty is only reset, if it is there. A plain setting is replaced, or by None removed.
    """
    content = read_yaml(path, "rt")
    key = next(key for key in content["deployments"] if str(key) == name)
    own = content["deployments"][key] = _copy_without_aliases(content["deployments"][key])
    for section, values in changes.items():
        if not isinstance(values, dict):
            own[section] = values
            if values is None and section not in content.get("defaults", {}):
                del own[section]
            continue
        own[section] = (
            _copy_without_aliases(own[section])
            if section in own
            else dict(content.get("defaults", {}).get(section, {}))
        )
        own[section].update({key: value for key, value in values.items() if value or key in own[section]})
    return _dump_checked(content, path)


def _copy_without_aliases(mapping: Any) -> Any:
    """A copy that no alias stands for. The anchor stays with the original, and moves to its next use."""
    copy = CommentedMap()
    mapping.copy_attributes(copy, memo={})
    copy.yaml_set_anchor(None)
    setattr(copy, merge_attrib, [])
    copy.update(mapping)
    return copy


def _dump_checked(content: Any, path: Path) -> str:
    yaml, text = YAML(), io.StringIO()
    yaml.width = 120
    yaml.dump(content, text)
    validate_model(Settings, YAML(typ="safe").load(text.getvalue()), path)
    return text.getvalue()


def format_flow_line(key: str, value: object) -> str:
    """`key: value` on one line, quoted as YAML needs."""
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.default_flow_style, yaml.width, yaml.sort_base_mapping_type_on_output = True, 10**7, False  # type: ignore[assignment]
    yaml.dump({key: value}, text)
    return text.getvalue().strip()[1:-1]


def read_graph(path: Path) -> GraphSpec:
    """A file that holds a graph, bare or under the key `graph` as in the settings."""
    content = read_yaml(path)
    if isinstance(content, dict) and list(content) == ["graph"] and "columns" not in (content["graph"] or ()):
        content = content["graph"]
    try:
        return Graph.from_spec(content).to_spec()
    except InputError as error:
        raise InputError(f"{path}: {error}") from None

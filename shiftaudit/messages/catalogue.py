"""Messages as a code with typed parameters. Code branches on the code, and never on the text."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial, wraps
from typing import ParamSpec

Parameters = ParamSpec("Parameters")


@dataclass(frozen=True)
class Message:
    """`template` is the catalogue's function with its parameters bound. `str` renders it."""

    code: str
    template: Callable[[], str] = field(compare=False, repr=False)

    def __str__(self) -> str:
        return self.template()


def register_message(code: str) -> Callable[[Callable[Parameters, str]], Callable[Parameters, Message]]:
    """Make a function that returns text return a `Message` of `code` instead, with the same signature."""

    def decorator(render: Callable[Parameters, str]) -> Callable[Parameters, Message]:
        @wraps(render)
        def wrapper(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Message:
            return Message(code, partial(render, *arguments, **keywords))

        return wrapper

    return decorator


def define_message(code: str, text: str) -> Message:
    """Return a message that has no parameters."""
    return Message(code, lambda: text)

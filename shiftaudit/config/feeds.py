"""Where a table's new rows come from."""

from __future__ import annotations

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from shiftaudit.config.fields import Names, Section
from shiftaudit.config.sql_syntax import split_at_since, validate_query
from shiftaudit.errors import InputError


class Feed(Section):
    url: str | None = Field(default=None, repr=False)
    """A SQLAlchemy URL with `${VARIABLE}`s for its secrets, or a Prefect block as `block:secret/name`."""
    connect_args: dict[str, str | int | float | bool] = Field(default={}, repr=False)
    """Arguments for the database driver, such as Snowflake's `private_key_file`. They can use `${VARIABLE}`s."""
    sql: Annotated[str, AfterValidator(validate_query)] | None = None
    """One SELECT. Its result is the whole table, unless it uses `:since` to ask for what is new or changed."""
    files: str | None = None
    """In place of a query, a pattern of files, absolute or from the workspace. Their rows add up to the table."""
    key: Names = []
    """The columns that identify a row, so that a corrected row replaces the old. `:since` needs it. For files the
    default is the one `id` under `columns` that is unique, and with no key they are append-only."""
    updated_at: str | None = None
    """The column of the time at which each row last changed. Of a row's versions, the latest wins."""
    overlap_days: float = Field(default=45, ge=0, le=36_500)
    """How long before the last fetch `:since` is, so that late labels and corrections are fetched too. At least a day
    is used."""
    timeout_minutes: float = Field(default=30, gt=0, le=1440)
    """After which a query is cancelled, including the transfer of its rows."""

    @property
    def is_incremental(self) -> bool:
        return self.sql is not None and len(split_at_since(self.sql)) > 1

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if bool(self.url) != bool(self.sql) or bool(self.sql) == bool(self.files):
            raise InputError("Give `url` and `sql`, or else `files`.")
        if self.connect_args and self.files:
            raise InputError("`connect_args` is for a query, not for `files`.")
        return self

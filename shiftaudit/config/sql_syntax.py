"""The little of a feed's SQL that must be understood: its keywords and `:since`, outside literals and comments."""

from __future__ import annotations

import re

from shiftaudit.errors import InputError

SINCE_PARAMETER = "since"
WRITING_KEYWORDS = {
    *("INSERT", "UPDATE", "DELETE", "MERGE", "UPSERT", "INTO", "DROP", "ALTER", "CREATE", "TRUNCATE"),
    *("EXEC", "EXECUTE", "CALL", "GRANT", "REVOKE", "COMMIT", "ROLLBACK"),
}
STANDARD_STRING = r"'(?:[^']|'')*'"
BACKSLASH_STRING = r"'(?:[^'\\]|\\.|'')*'"
TOKEN_PATTERN = r"""
    (?P<opaque>
        --[^\n]* | /\*.*?\*/
        | \bE{backslash_string} | {string} | (?P<tag>\$\w*\$).*?(?P=tag)
        | "[^"]*" | `[^`]*` | \[[^\[\]]*\]
    )
    | (?P<since> (?<![\w:\]")]):since\b )
    | (?P<parameter> (?<=[=<>])\s*:(?!since\b)[^\W\d]\w* )
    | (?P<word> (?<![\w.:@])[^\W\d]\w* | ; )
    | (?P<unterminated> ' )
"""


def _tokenize_sql(sql: str) -> list[re.Match[str]]:
    """A backslash escapes a quote in Snowflake and MySQL alone, so the standard reading is tried first."""
    for string in (STANDARD_STRING, BACKSLASH_STRING):
        pattern = TOKEN_PATTERN.format(string=string, backslash_string=BACKSLASH_STRING)
        tokens = list(re.finditer(pattern, sql, re.X | re.S | re.I))
        if not any(token["unterminated"] for token in tokens):
            return tokens
    raise InputError("It has a string literal with no closing quote.")


def split_at_since(sql: str) -> list[str]:
    """Return the text around each `:since` parameter."""
    spans = [token.span() for token in _tokenize_sql(sql) if token["since"]]
    starts, ends = [0, *(end for _, end in spans)], [*(start for start, _ in spans), len(sql)]
    return [sql[start:end] for start, end in zip(starts, ends, strict=True)]


def validate_query(sql: str) -> str:
    """SQL Server needs no semicolon between statements, so every keyword is checked."""
    tokens = _tokenize_sql(sql)
    words = " ".join(token["word"].upper() for token in tokens if token["word"]).strip("; ").split()
    if words[:1] not in (["SELECT"], ["WITH"]) or ";" in words or WRITING_KEYWORDS & set(words):
        raise InputError("It must be one SELECT that only reads. Quote a column whose name is a keyword that writes.")
    for name in (token["parameter"].strip() for token in tokens if token["parameter"]):
        raise InputError(f"It has the parameter {name}, and the only one that is given a value is :{SINCE_PARAMETER}.")
    return sql

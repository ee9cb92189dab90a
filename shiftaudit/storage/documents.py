"""Directories of small JSON documents, each in a file named after its id."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import BaseModel

from shiftaudit.errors import AuditError

Document = TypeVar("Document", bound=BaseModel)


@dataclass(frozen=True)
class DocumentStore(Generic[Document]):
    directory: Path
    kind: type[Document]

    def get_path(self, document_id: str) -> Path:
        return self.directory / f"{document_id}.json"

    def read_document(self, document_id: str) -> Document | None:
        """Return None if there is none. `document_id` may come from a URL."""
        if not re.fullmatch(r"[\w-]{1,100}", document_id, re.ASCII):
            return None
        path = self.get_path(document_id)
        try:
            return self.kind.model_validate_json(path.read_bytes())
        except FileNotFoundError:
            return None
        except ValueError:
            raise AuditError(f"{path} is damaged. Restore it from a backup, or move it away.") from None

    def iterate_documents(self, damaged: list[str] | None = None) -> Iterator[Document]:
        """Highest id first. A file that cannot be read raises, unless there is a list `damaged` for the message."""
        for path in sorted(self.directory.glob("*.json"), reverse=True):
            try:
                if document := self.read_document(path.stem):
                    yield document
            except AuditError as error:
                if damaged is None:
                    raise
                damaged.append(str(error))

    def serialize_document(self, document_id: str, document: Document) -> dict[Path, str]:
        return {self.get_path(document_id): document.model_dump_json(indent=1)}

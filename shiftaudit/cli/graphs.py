"""The command that drafts a graph."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from shiftaudit.cli import options as o
from shiftaudit.cli.terminal import print_lines, print_progress
from shiftaudit.errors import InputError
from shiftaudit.storage.atomic_files import write_atomically


def graph(
    source: Annotated[Path, Argument(help="The reference rows.")],
    target: Annotated[Path, Argument(help="Later rows, or another site's.")],
    *,
    label: o.Label = None,
    score: o.Score = None,
    tiers: o.Tiers = None,
    out: Annotated[Path, Option(metavar="FILE", help="The draft. Its drawing goes beside it.")] = Path("graph.yaml"),
    overwrite: Annotated[bool, Option("--overwrite", help="Replace those files if they exist.")] = False,
    inputs: o.Inputs = None,
    event: o.Event = None,
    patient: o.Patient = None,
    reading: o.ReadOptions,
) -> None:
    """Draft a graph from two files, for you to review.

    Example: shiftaudit graph reference.csv march.csv --score risk --label died --tiers age,sex
    """
    page = out.with_suffix(".html")
    if page == out:
        raise InputError("--out names the draft itself, such as graph.yaml.")
    if {out.resolve(), page.resolve()} & {source.resolve(), target.resolve()}:
        raise InputError("--out would write over one of the two files. Give it another name.")
    for path in (path for path in (out, page) if path.exists() and path.stat().st_size and not overwrite):
        raise InputError(f"{path} exists, and may hold your own work. Give --out another name, or add --overwrite.")
    question = o.AnalysisOptions(label=label, event=event, inputs=inputs, patient=patient)
    settings = question.build_settings(reading, score or "")
    from shiftaudit.api.draft import Draft
    from shiftaudit.audit.drafts import draft_from_tables
    from shiftaudit.data.table_inputs import TableInputs

    read = TableInputs.from_files(question.list_files(reading, source, target), settings)
    drafted = Draft(draft_from_tables(read, o.parse_tiers(tiers)))
    write_atomically(out, drafted.to_yaml())
    write_atomically(page, drafted.to_html())
    print_lines(*drafted.to_yaml().splitlines())
    for note in drafted.found.notes:
        print_progress(f"Note: {note}")
    print_progress(f"Wrote {out} and its drawing, {page}. Review it, then give it to `explain` or `init` as --graph.")

"""Commands that take files and need no workspace."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from shiftaudit.cli import options as o
from shiftaudit.cli.terminal import print_lines, print_progress, show_verdict
from shiftaudit.errors import InputError
from shiftaudit.storage.atomic_files import write_atomically

Order = Annotated[Literal["symmetric", "root-first", "proximate-first"], Option(help="Which nodes get credit first.")]


def explain(
    source: Annotated[Path, Argument(help="Reference rows that the model was not trained on.")],
    target: Annotated[Path, Argument(help="The rows to explain.")],
    *,
    score: o.Score = None,
    question: o.AnalysisOptions,
    reading: o.ReadOptions,
    order: Order = "symmetric",
    seed: o.Seed = 0,
    json: o.Json = False,
    html: Annotated[Path | None, Option(metavar="FILE", help="Also write the report as a page.")] = None,
) -> None:
    """Explain the change between two files, with no workspace.

    Example: shiftaudit explain reference.csv march.csv --score risk --label died
    """
    if score is None and question.layout is None:
        raise InputError("Give --score, the column of the model's scores.")
    settings = question.build_settings(reading, score, order=order, seed=seed, root_causes="never")
    from shiftaudit.data.input_files import read_files

    # Each step runs while the libraries of the next are loading.
    with ThreadPoolExecutor(1) as meanwhile:
        tables = meanwhile.submit(read_files, question.list_files(reading, source, target), settings)
        from shiftaudit.data.table_inputs import TableInputs

        files = meanwhile.submit(lambda: TableInputs.from_tables(tables.result(), settings))
        import xgboost  # noqa: F401

        from shiftaudit.api.explanation import Explanation
        from shiftaudit.audit.table_audit import assess_tables
        from shiftaudit.reporting.text import format_audit

    read = files.result()
    record = Explanation.from_assessment(assess_tables(read))
    if question.graph is None:
        print_progress(f"Inputs: {', '.join(sorted(read.typed_cohort.columns.inputs)) or 'none'}")
    if json:
        print(record.to_json())
    else:
        show_verdict("Verdict", record.verdict)
        print_lines(*format_audit(record, every_node=True))
    if html:
        write_atomically(html, record.to_html())
        print_progress(f"Report: {html.resolve()}")


def root_cause(
    file: o.Table,
    *,
    response: Annotated[
        str, Option(metavar="COLUMN", help="A numeric column; with --score, 'logit'; with --label too, 'loss'.")
    ],
    graph: Annotated[Path, Option(metavar="FILE", help="A YAML file that maps nodes to columns and parents.")],
    order: Order = "root-first",
    additive: Annotated[
        bool, Option("--additive/--unrestricted", help="Keep each model additive across nodes.")
    ] = True,
    score: Annotated[str | None, Option(metavar="COLUMN", help="The model's scores.")] = None,
    label: o.Label = None,
    event: o.Event = None,
    patient: o.Patient = None,
    seed: o.Seed = 0,
    json: o.Json = False,
    reading: o.ReadOptions,
) -> None:
    """Find which variables drive a response in one file.

    Example: shiftaudit root-cause march.csv --response loss --score risk --label died --graph graph.yaml
    """
    form = reading.build_settings().build_format()
    from shiftaudit.config.params import read_graph

    nodes = read_graph(graph)
    import pandas as pd

    from shiftaudit.audit.publishing.metric_results import publish_drivers
    from shiftaudit.data.tables.files import read_table
    from shiftaudit.root_causes.api import root_cause

    rows = read_table(file, form).frame
    drivers = root_cause(
        rows,
        graph=nodes,
        response=response,
        order=order,
        additive=additive,
        score=score,
        label=label,
        event=o.parse_event(event),
        patient=patient,
        columns=reading.columns,
        form=form,
        seed=seed,
    )
    if json:
        print(publish_drivers(drivers, int(pd.util.hash_pandas_object(rows, index=False).sum())).to_json())
    else:
        print_lines(*str(drivers).splitlines())


def matrix(
    file: o.Table,
    *,
    site: Annotated[str, Option(metavar="COLUMN", help="Each row's site.")],
    label: Annotated[str, Option(metavar="COLUMN", help="The outcome.")],
    inputs: Annotated[list[str] | None, Option(metavar="A,B,…", help="The columns to train on.")] = None,
    metric: Annotated[
        str | None, Option(metavar="NAME", help="By default brier, or mse for a numeric outcome.")
    ] = None,
    largest: Annotated[int, Option(min=2, max=40, help="How many of the largest sites to use.")] = 8,
    out: Annotated[Path, Option(metavar="FILE", help="The page to write.")] = Path("matrix.html"),
    threshold: o.Threshold = None,
    event: o.Event = None,
    patient: o.Patient = None,
    seed: o.Seed = 0,
    json: o.Json = False,
    reading: o.ReadOptions,
) -> None:
    """Train a model at each site, and show how it fares at every other.

    Example: shiftaudit matrix network.csv --site hospital --label died
    """
    form = reading.build_settings().build_format()
    from shiftaudit.audit.sites.matrix import build_site_matrix
    from shiftaudit.data.tables.files import read_table
    from shiftaudit.reporting.matrix import format_matrix
    from shiftaudit.reporting.pages import render_matrix

    found = build_site_matrix(
        read_table(file, form),
        site=site,
        label=label,
        inputs=o.split_names(inputs),
        metric=metric,
        event=o.parse_event(event),
        patient=patient,
        threshold=threshold,
        largest=largest,
        columns=reading.columns,
        seed=seed,
        called=file.name,
    )
    write_atomically(out, render_matrix(found))
    if json:
        print_progress(f"Inputs: {', '.join(found.inputs)}")
        print(found.to_json())
    else:
        print_lines(*format_matrix(found), f"Page: {out.resolve()}")

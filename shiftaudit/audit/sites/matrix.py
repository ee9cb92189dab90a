"""Every site's model on every other site, split into P(X) and P(Y given X) (Zhang et al. 2023, section 5.2)."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice, permutations

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import GridSearchCV

from shiftaudit.attribution.importance import attribute_by_importance
from shiftaudit.attribution.solve import attribute_metrics
from shiftaudit.audit.publishing.metric_results import measure_metrics
from shiftaudit.audit.sites.transportability import estimate_excess_loss, publish_mean_losses
from shiftaudit.config.file_format import ColumnType, normalize_header
from shiftaudit.data.columns import Roles, infer_schema
from shiftaudit.data.evaluation_dataset import EvaluationDataset, build_samples
from shiftaudit.data.pooled_samples import PooledSamples
from shiftaudit.data.predictions import list_absent_events, list_event_values, read_label
from shiftaudit.data.score_scale import ScoreScale
from shiftaudit.data.tables.cells import RawColumn
from shiftaudit.data.tables.proposals import InferredColumnType
from shiftaudit.data.tables.table import Table
from shiftaudit.data.tables.typed import as_keys
from shiftaudit.errors import InputError
from shiftaudit.records import disclosure
from shiftaudit.records.comparison import Matrix, MatrixCell, MatrixData, MatrixFigure
from shiftaudit.stats.arrays import Flags, Floats, Ints
from shiftaudit.stats.estimates import Estimate
from shiftaudit.stats.graph import build_default_graph
from shiftaudit.stats.metrics import Metric, find_metric
from shiftaudit.stats.patient_counts import SMALL_CELL, count_patients

MIN_SITE_ROWS = 200  # half of which train a model
MAX_CODES = 12  # values of a label; a count with so few is rare, and a scale of outcomes has fewer


def build_site_matrix(
    table: Table,
    *,
    site: str,
    label: str,
    inputs: Sequence[str] = (),
    metric: str | None = None,
    event: object = None,
    patient: str | None = None,
    threshold: float | None = None,
    largest: int = 8,
    method: str = "robust",
    columns: Mapping[str, ColumnType] | None = None,
    seed: int = 0,
    called: str | None = None,
) -> Matrix:
    """Train a linear model on half of each of the `largest` sites, and audit it from the other half to the rest."""
    if event is not None and (absent := list_absent_events(table[label], event)):
        raise InputError(f"The label {label!r} is never {' or '.join(absent)}. Check --event.")
    labels = read_label(table[label], event)
    roles = Roles.from_keywords(build_default_graph(inputs, label) if inputs else None, label, [], patient, columns)
    if event is None and metric is None and roles.declared.get(label) != "number":
        _reject_codes(labels, label)
    nested = {
        name: InferredColumnType("ignore", "names a place within a site")
        for name in _find_nested_columns(table, site, roles)
    }
    typed = infer_schema(
        [table], labels, replace(roles, others=nested | {site: InferredColumnType("ignore", "names the site")})
    )
    graph, samples = typed.build_graph(None, label), build_samples(typed, len(table), label, labels)
    binary = bool(np.isin(labels[~np.isnan(labels)], [0, 1]).all())
    chosen, held_out = find_metric(metric or ("brier" if binary else "mse")), samples.assign_folds(2, seed) == 0
    codes = pd.Series(as_keys(table[site])[0]).where(~np.isnan(labels), -1)
    sites = dict(islice(_select_sites(table[site], codes, 2 * held_out + (labels == 1), samples, binary), largest))
    if len(sites) < 2:
        raise InputError(
            f"Fewer than two values of {site!r} have {MIN_SITE_ROWS} labelled rows with enough outcomes. Check --site."
        )
    features = samples.encode_nodes(graph, "inputs").linear.T
    scores = {name: _fit_site_model(features, labels, rows & ~held_out, binary) for name, rows in sites.items()}

    def build_dataset(model: str, source: Flags, target: Flags) -> EvaluationDataset:
        rows = np.r_[np.flatnonzero(source), np.flatnonzero(target)]
        pair = PooledSamples(
            samples.table.iloc[rows].reset_index(drop=True), int(source.sum()), samples.get_patients(rows)
        )
        return EvaluationDataset.from_scores(pair, graph, scores[model][rows], label, ScoreScale(threshold))

    found, losses = list[MatrixCell](), dict[str, list[Estimate]]()
    for home, away in permutations(sites, 2):
        source, unseen = sites[home] & held_out, sites[away] & held_out
        found += filter(
            None, [_publish_cell(build_dataset(home, source, sites[away]), chosen, (home, away), method, seed)]
        )
        if loss := estimate_excess_loss(
            build_dataset(home, source, unseen), build_dataset(away, source, unseen), chosen
        ):
            losses.setdefault(home, []).append(loss)
    if not found:
        raise InputError(f"{chosen.name} rests on too few patients at these sites. Choose another metric.")
    abroad = publish_mean_losses(losses, chosen)
    worse = [name for name, loss in abroad.items() if loss.clear and (loss.value or 0) > 0]
    data = MatrixData(
        file=called,
        site=site,
        label=label,
        event=[] if event is None else list(map(str, list_event_values(event))),
        rows={name: disclosure.publish_count(int(rows.sum())) for name, rows in sites.items()},
        other_sites=codes[codes >= 0].nunique() - len(sites),
        categories=[name for name in typed.inputs if typed.types[name].type == "category"],
        unused={
            name: f"{one.type}, {one.reason}".removeprefix("ignore, ").removesuffix(", ")
            for name, one in typed.types.items()
            if not inputs and name not in (*typed.inputs, site, label)
        },
    )
    return Matrix(
        data=data,
        abroad=abroad,
        worst=max(worse, key=lambda name: abroad[name].value or 0, default=None),
        metric=chosen.name,
        threshold=threshold,
        sites=list(sites),
        inputs=list(graph.columns["inputs"]),
        left_out=data.other_sites > 0,
        cells=found,
    )


def _reject_codes(labels: Floats, label: str) -> None:
    values = pd.unique(labels[~np.isnan(labels)])
    if len(values) <= MAX_CODES and not (values % 1).any() and not np.isin(values, [0, 1]).all():
        raise InputError(
            f"The label {label!r} has {len(values)} whole numbers, which look like codes. Give those that are the "
            f"event, as in --event 1,2, and any that mean unknown, as in --missing {label}=9. If it is a quantity, "
            f"give --column {label}=number."
        )


def _find_nested_columns(table: Table, site: str, roles: Roles) -> Iterator[str]:
    """Columns of which each value belongs to one site, as a hospital's number does to its country."""
    sites, declared = as_keys(table[site])[0], set(map(normalize_header, [site, *roles.named]))
    for name in table.names if roles.inputs is None else ():
        if normalize_header(name) not in declared and table.is_unique(name):
            pairs = pd.DataFrame({"value": as_keys(table[name])[0], "site": sites})
            pairs = pairs[(pairs >= 0).all(axis=1)]
            distinct = pairs.drop_duplicates()
            is_nested = distinct["value"].is_unique and distinct["site"].nunique() > 1
            if is_nested and len(pairs) > SMALL_CELL * len(distinct):
                yield name


def _select_sites(
    column: RawColumn, codes: pd.Series, cells: Ints, samples: PooledSamples, binary: bool
) -> Iterator[tuple[str, Flags]]:
    """The largest first, each with its rows. `cells` tells the two halves and the two classes apart."""
    spelled = column.values.reset_index(drop=True)
    for code in codes[codes >= 0].value_counts().index:
        rows = (codes == code).to_numpy()
        counts = count_patients(cells[rows], 4, samples.get_patients(rows))
        if rows.sum() >= MIN_SITE_ROWS and (counts if binary else counts[::2]).min() > SMALL_CELL:
            yield str(spelled[rows].iloc[0]).strip(), rows


def _publish_cell(
    dataset: EvaluationDataset, metric: Metric, sites: tuple[str, str], method: str, seed: int
) -> MatrixCell | None:
    metric.check_applicable(dataset.predictions)
    if dataset.find_obstacle(metric):
        return None
    measured = measure_metrics(dataset, [metric])[metric.name]
    if measured.published is None:
        return None
    if method == "importance":
        result = attribute_by_importance(
            dataset, metric, classifier="xgboost", clip=None, order="symmetric", fixed=(), seed=seed
        )
    else:
        (result,) = attribute_metrics(
            dataset, [metric], changes=[measured.exact], order="symmetric", fixed=(), seed=seed, logged=False
        ).attributions
    change = measured.published.change
    total = (change.value or 0) - (measured.rounding(result.remainder) or 0)
    shares = measured.rounding.publish_parts(total, {name: node.share for name, node in result.nodes.items()})
    return MatrixCell(
        trained=sites[0],
        judged=sites[1],
        home=measured.published.source.value,
        overlap=result.nodes["inputs"].overlap,
        inputs=MatrixFigure(clear=result.nodes["inputs"].cause, **dict(shares["inputs"])),
        outcome=MatrixFigure(clear=result.nodes["outcome"].cause, **dict(shares["outcome"])),
        change=MatrixFigure(clear=measured.exact.change.is_significant(), **dict(change)),
    )


def _fit_site_model(features: np.ndarray, labels: np.ndarray, rows: np.ndarray, binary: bool) -> np.ndarray:
    if not binary:
        return np.asarray(RidgeCV(np.logspace(-1, 4, 6)).fit(features[rows], labels[rows]).predict(features))
    search = GridSearchCV(LogisticRegression(max_iter=300), {"C": np.logspace(-3, 0, 4)}, scoring="neg_log_loss", cv=3)
    return np.asarray(search.fit(features[rows], labels[rows]).predict_proba(features)[:, 1])

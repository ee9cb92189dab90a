import numpy as np
import pandas as pd
from scipy.special import expit
from xgboost import XGBClassifier

import real
from accuracy import map_in_processes, print_table
from shiftaudit import attribute
from shiftaudit.audit.sites.matrix import build_site_matrix
from shiftaudit.data.tables.table import Table
from zhang.common import METHODS, create_panels, plot_heat_map, save


def evaluate_study(seed):
    """Set a is the source, with older patients five times less likely to be kept. Set b is the target."""
    stays, graph, label = real.load_icu()
    rng, columns = np.random.default_rng(seed), real.list_inputs(graph, label)
    first, second = (rows.sample(frac=1, random_state=seed) for _, rows in stays.groupby("set"))
    target, future, halves = second[:250], second[250:], (first[:2000], first[2000:])
    thinned = [half[(half["Age"] < first["Age"].median()) | (rng.random(2000) < 0.2)] for half in halves]
    plans = {
        "before": thinned,
        "older patients added": halves,
        "target only": (target, None),
        "source and target": (pd.concat([thinned[0], target]), None),
    }
    found = {}
    for name, (training, source) in plans.items():
        model = XGBClassifier(n_estimators=60, max_depth=3, learning_rate=0.1).fit(training[columns], training[label])
        found[f"Brier: {name}"] = np.mean((model.predict_proba(future[columns])[:, 1] - future[label]) ** 2)
        found[f"Brier against before: {name}"] = found[f"Brier: {name}"] - found["Brier: before"]
        for method in METHODS if source is not None else ():
            result = attribute(source, target, graph=graph, label=label, model=model, method=method)
            found[f"change: {name}"], found[f"age, {method}: {name}"] = result.change, result.nodes["age"].share.value
            if method == "robust":
                found[f"half-width of age: {name}"] = 1.96 * result.nodes["age"].share.error
                found[f"age named: {name}"] = result.nodes["age"].cause
    return found


def run_older_patients():
    """Section 5.1: means over 20 draws, with 95% margins; models are judged on the target's other 3,750 stays"""
    runs = pd.DataFrame(map_in_processes(evaluate_study, range(20))).astype(float).sort_index(axis=1)
    table = pd.DataFrame({"mean": runs.mean(), "margin": 2.09 * runs.sem(), "sd": runs.std()})
    print_table(table)
    for ax, prefix in zip(create_panels(2, width=5.5), ("age, ", "Brier against"), strict=True):
        rows = table[table.index.str.startswith(prefix)]
        rows["mean"].plot.barh(ax=ax, xerr=rows["margin"], fontsize=8)
    save("icu")


def draw_matrix(name, table, **options):
    found = {
        method: pd.json_normalize(
            build_site_matrix(Table(table), method=method, metric="accuracy", **options).model_dump()["cells"]
        )
        for method in METHODS
    }
    parts = [("robust", "change"), *((method, part) for method in METHODS[::-1] for part in ("inputs", "outcome"))]
    limit, axes = 1.3 * found["robust"]["change.value"].abs().max(), create_panels(6, 2)
    for index, (method, part) in zip((0, 1, 2, 4, 5), parts, strict=True):
        matrix = found[method].pivot(index="trained", columns="judged", values=f"{part}.value")
        plot_heat_map(axes[index], matrix, f"{part}, {method}", limit)
        print(f"{part}, {method}: mean {matrix.stack().mean():.3f}, mean size {matrix.stack().abs().mean():.3f}")
        print_table(matrix)
    print("Overlap of the inputs:", found["robust"]["overlap"].value_counts().to_dict())
    axes[3].axis("off")
    save(name)


def run_countries():
    """Section 5.2, on the stroke trial's five largest countries: changes in accuracy"""
    trial, graph, label = real.load_stroke()
    draw_matrix("countries", trial, site="COUNTRY", label=label, inputs=real.list_inputs(graph, label), largest=5)


def run_embeddings():
    """Section 5.2, on 512 columns: sites a to c differ in P(X) alone, and d from a in P(Y given X) alone"""
    rng = np.random.default_rng(0)
    loadings, sites = rng.normal(size=(6, 512)) / 2, []
    for name, centre, bias in (("a", -1.2, 0), ("b", -0.6, 0), ("c", 0, 0), ("d", -1.2, 1.5)):
        factors = rng.normal(size=(2000, 6)) + [centre, 0, 0, 0, 0, 0]
        tumour = rng.random(2000) < expit(2 * factors[:, 0] + bias)
        sites.append(
            pd.DataFrame(factors @ loadings + rng.normal(size=(2000, 512)))
            .add_prefix("e")
            .assign(site=name, tumour=tumour)
        )
    draw_matrix("embeddings", pd.concat(sites), site="site", label="tumour")

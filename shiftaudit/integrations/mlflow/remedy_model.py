"""A remedy as an MLflow model. It is saved as source, after `stats/formula.py`, and runs without shiftaudit."""

from __future__ import annotations

from typing import Any

import mlflow
import numpy as np
import pandas as pd
from mlflow.pyfunc.model import PythonModel

from shiftaudit.stats.formula import Formula, apply_formulas, list_columns

TRUTH_WORDS = {"true": 1, "yes": 1, "y": 1, "t": 1, "false": 0, "no": 0, "n": 0, "f": 0}


class RemediedModel(PythonModel):
    """The deployed model's scores, from their column or from a copy of that model, with the formulas applied."""

    def load_context(self, context: Any) -> None:
        self.settings = context.model_config
        self.formulas = {int(index): Formula.from_dict(saved) for index, saved in self.settings["formulas"].items()}
        if "deployed" in context.artifacts:
            loaded = mlflow.pyfunc.load_model(context.artifacts["deployed"])
            self.deployed = loaded.get_raw_model() if self.settings["is_library"] else loaded

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        typed = {name: self.convert_cells(model_input[name]) for name in list_columns(self.formulas)}
        table = pd.DataFrame(typed, index=model_input.index)
        scores = apply_formulas(self.formulas, self.compute_scores(model_input), table)
        return pd.DataFrame(scores, columns=self.settings["outputs"], index=model_input.index)

    def compute_scores(self, rows: pd.DataFrame) -> np.ndarray:
        if logged := self.settings["score_columns"]:
            scores = np.column_stack([self.convert_cells(rows[name]) for name in logged])
        else:
            inputs = {name: self.as_trained(rows[name], kind) for name, kind in self.settings["inputs"]}
            answer = getattr(self.deployed, self.settings["method"])(pd.DataFrame(inputs))
            scores = pd.DataFrame(answer).iloc[:, self.settings["answers"]].to_numpy(dtype=float)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def as_trained(self, cells: pd.Series, kind: str | list[Any] | None) -> pd.Series:
        if cells.name in (gaps := self.settings["text_gaps"]):
            # A null arrives as None or as NaN, depending on the other rows of its request.
            return pd.Series(np.where(cells.isna(), np.array(gaps[cells.name], object), cells), cells.index, object)
        if isinstance(kind, list):
            return pd.Series(pd.Categorical(cells.where(cells.isin(kind)), kind), index=cells.index)
        return cells.astype(kind) if kind else cells

    def convert_cells(self, cells: pd.Series) -> pd.Series:
        """As the audit read it: categories in lower case, yes and no as 1 and 0, and codes for unknown as missing."""
        missing = self.settings["missing"][cells.name]
        texts = cells.astype(object).map(lambda cell: " ".join(str(cell).casefold().split()).removesuffix(".0"))
        texts = texts.mask(cells.isna() | texts.isin(missing))
        if cells.name in self.settings["categories"]:
            return texts
        return pd.to_numeric(texts.replace(TRUTH_WORDS).replace("none", np.nan).astype(object)).astype(float)

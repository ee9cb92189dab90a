"""What drives the model's errors on each sample."""

from __future__ import annotations

from shiftaudit.audit.findings import Result
from shiftaudit.audit.publishing.metric_results import publish_drivers
from shiftaudit.audit.state import AuditState
from shiftaudit.data.evaluation_dataset import EvaluationDataset
from shiftaudit.records.sections import RootCauses
from shiftaudit.root_causes.losses import explain_losses


def analyse_root_causes(audit: AuditState) -> Result:
    found, when = audit.estimates, audit.settings.root_causes
    if found is None or not audit.window.labelled or when == "never":
        return Result()
    if found.dataset.predictions.likelihood_weights is not None:
        return Result()  # The variance of an estimated loss is mostly that of its weight.
    if when == "auto" and not (audit.window.occasion.incident or found.harmful):
        return Result()
    return Result(audit.window.run("root-causes", find_drivers, found.dataset, audit.settings.seed))


def find_drivers(dataset: EvaluationDataset, seed: int) -> RootCauses:
    """Explain each row's loss in the source and in the target."""
    found = explain_losses(dataset, seed)
    keys = dict(zip(("source", "target"), dataset.samples.cell_keys.by_sample, strict=True))
    return RootCauses(root_causes={side: publish_drivers(found[side], keys[side]) for side in found} or None)

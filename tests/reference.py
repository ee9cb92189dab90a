"""Every metric by scikit-learn or by its definition, at a threshold of 0.3."""

import numpy as np
from scipy.special import logit
from sklearn import metrics as sk
from sklearn.linear_model import LogisticRegression

THRESHOLD = 0.3


def _wrap_score_metric(function):
    return lambda y, s, w=None: function(y, s, sample_weight=w)


def _wrap_alert_metric(function, **options):
    return lambda y, s, w=None: function(y, 1 * (s >= THRESHOLD), sample_weight=w, **options)


def compute_net_benefit(y, s, w=None):
    (_, false_alerts), (_, caught) = sk.confusion_matrix(y, 1 * (s >= THRESHOLD), sample_weight=w, normalize="all")
    return caught - false_alerts * THRESHOLD / (1 - THRESHOLD)


def compute_calibration_slope(y, s, w=None):
    model = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-14)
    return model.fit(logit(np.asarray(s))[:, None], y, sample_weight=w).coef_[0, 0]


WEIGHTED = {
    "brier": _wrap_score_metric(sk.brier_score_loss),
    "log_loss": _wrap_score_metric(sk.log_loss),
    "auroc": _wrap_score_metric(sk.roc_auc_score),
    "auprc": _wrap_score_metric(sk.average_precision_score),
    "mse": _wrap_score_metric(sk.mean_squared_error),
    "mae": _wrap_score_metric(sk.mean_absolute_error),
    "accuracy": _wrap_alert_metric(sk.accuracy_score),
    "sensitivity": _wrap_alert_metric(sk.recall_score),
    "specificity": _wrap_alert_metric(sk.recall_score, pos_label=0),
    "ppv": _wrap_alert_metric(sk.precision_score),
    "npv": _wrap_alert_metric(sk.precision_score, pos_label=0),
    "f1": _wrap_alert_metric(sk.f1_score),
    "observed_expected": lambda y, s, w=None: np.average(y, weights=w) / np.average(s, weights=w),
    "false_positive_rate": lambda y, s, w=None: 1 - WEIGHTED["specificity"](y, s, w),
    "number_needed_to_evaluate": lambda y, s, w=None: 1 / WEIGHTED["ppv"](y, s, w),
    "net_benefit": compute_net_benefit,
    "calibration_slope": compute_calibration_slope,
    "prevalence": lambda y, s, w=None: np.average(y, weights=w),
    "mean_score": lambda y, s, w=None: np.average(s, weights=w),
    "alert_rate": lambda y, s, w=None: np.average(s >= THRESHOLD, weights=w),
}

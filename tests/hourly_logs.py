"""The settings of a simulated hourly log, and its alerts by a plain loop."""

import numpy as np
import pandas as pd

SETTINGS = {
    "label": "sepsis",
    "score": "risk",
    "time": "scored_at",
    "threshold": 0.1,
    "encounters": {"id": "stay", "keep": "highest", "before": "onset_at"},
}


def count_alerts(log, threshold, silence_hours=0, min_lead_hours=0, max_lead_hours=np.inf):
    """Return each stay's label, alerts, scores and lead time, by walking through its rows."""
    stays = []
    for _, rows in log.groupby("stay"):
        fired, onset = [], rows["onset_at"].iloc[0]
        for time, risk in zip(rows["scored_at"], rows["risk"], strict=True):
            if risk >= threshold and (not fired or time - fired[-1] >= pd.Timedelta(hours=silence_hours)):
                fired.append(time)
        leads = [] if pd.isna(onset) else [(onset - time) / pd.Timedelta(hours=1) for time in fired]
        lead = max((hours for hours in leads if min_lead_hours <= hours <= max_lead_hours), default=np.nan)
        stays.append((rows["sepsis"].iloc[0], len(fired), len(rows), lead))
    return pd.DataFrame(stays, columns=["label", "alerts", "scores", "lead"])

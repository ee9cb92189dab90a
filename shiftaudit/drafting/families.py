"""What kind of thing a header names, for grouping columns, naming nodes and guessing their order."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

from shiftaudit.data.tables.names import split_words

# In the order in which they usually cause each other. Each is searched for in the header's words.
FAMILIES = {
    "demographics": r"age|sex|gender|female|male|race|ethnic\w*|marital|language|income|edu\w*|depriv\w*|imd|insur\w*"
    r"|payer|height|weight|bmi",
    "history": r"prior|prev\w*|past|history|hx|comorb\w*|charlson|elixhauser|chronic|smok\w*|dementia"
    r"|diabetes(?! med)|hypertension|copd|outpatient|inpatient|number emergency",
    "admission": r"admi\w+|elective|emergency|urgen\w*|ward|unit|[cs]?[im]?cu|csru|specialty|service"
    r"|referr\w*|transfer\w*|clinic|triage",
    "diagnoses": r"diag\w*|dx|icd|drg|disease|dz\w*|condition",
    "vitals": r"hr|hrt|heart rate|pulse|\w*bp|systolic|diastolic|map|resp\w*|rr|temp\w*|spo2|sao2|pao2|fio2|pafi|urine"
    r"|gcs|coma|avpu",
    "labs": r"labs?|bun|urea|crea\w*|egfr|sodium|sod|na|potassium|k|chloride|bicarb\w*|hco3|ph|paco2|lactate|glu\w*"
    r"|a1\w*|hba1c|bili\w*|alb\w*|alt|ast|alp|wbc|wblc|rbc|plt|platelets?|hgb|hb|ha?emoglobin|hct|crp|inr|troponin\w*"
    r"|chol\w*|mg|calcium",
    "care": r"med\w*|drug\w*|dose|rx|insulin|metformin|proc\w*|surg\w*|vent\w*|therapy|treat\w*|los|time in|discharge",
}
OTHER = "other"


def find_family(header: str) -> str | None:
    return next((name for name, words in FAMILIES.items() if re.search(rf"\b({words})\b", _split_words(header))), None)


def extract_stem(header: str) -> str:
    """As `rdef` of RDEF1 to RDEF8."""
    return next(iter(_split_words(header).split()), "")


def _split_words(header: str) -> str:
    """With a number at the end of a long word set apart."""
    return re.sub(r"(?<=[a-z]{4})(?=\d+\b)|(?<=^[a-z])(?=\d+$)", " ", split_words(header))


def find_leading_family(columns: Sequence[str]) -> str | None:
    """The family that at least half of the columns are of."""
    counts = Counter(filter(None, map(find_family, columns)))
    return next((family for family, count in counts.most_common(1) if 2 * count >= len(columns)), None)


def rank_columns(columns: Sequence[str]) -> float:
    """Columns of no known family are guessed to be findings, like vital signs."""
    order, family = list(FAMILIES), find_leading_family(columns)
    return order.index(family) if family else order.index("vitals") + 0.5


def name_groups(groups: Sequence[Sequence[str]], taken: Sequence[str]) -> list[str]:
    """A different, readable name for each group, whose most central column comes first."""
    names: list[str] = []
    for columns in groups:
        lead = split_words(columns[0]).replace(" ", "_") or OTHER
        (stem, count), family = Counter(map(extract_stem, columns)).most_common(1)[0], find_leading_family(columns)
        wishes = [family, f"other_{family}"] if family else [stem] * (len(stem) > 1 and 2 * count > len(columns))
        wishes = [lead] if len(columns) == 1 else [*wishes, f"{lead}_etc"]
        wishes += [f"{lead}_{number}" for number in range(2, len(groups) + 4)]
        names.append(next(name for name in wishes if name not in (*names, *taken)))
    return names

"""What a header says of its column, in the usage of eICU, MIMIC, OMOP, Epic and their like."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Literal

Hint = Literal[
    "index", "numbered", "patient", "serial", "staff", "site", "code", "key", "amount", "birth year", "period", "date"
]

_PERSON = (
    "patient|subject|person|member|participant|encounter|visit|visit ?occurrence|visit ?detail|hadm|admission|stay"
    "|episode|spell|account|record|medical ?record"
)
_SHORT_PERSON = "pat|pt|subj|mbr|enc|adm|acct|case|bene|nhs|chi|study"
_PART_OF_NAME = "first|last|given|family|middle|sur|fore"
_NAME = f"({_PART_OF_NAME}|full|patient|pat) ?name"
_STAFF = "provider|prov|doctor|physician|clinician|consultant|surgeon|nurse|caregiver|user"
_CODE = (
    "icd|drg|cpt|hcpcs|dx|diag|diagnosis|proc|procedure|ccsr?|opcs|snomed|loinc|ndc|atc|rxnorm|hrg|[a-z]*code|cd|concept|type"
    "|category|disposition|specialty|ethnicity|race|payer|zip|itemid"
    "|source id|(condition|drug|measurement|observation) source value"
)
# Counts and scores are named after codes and periods too: age_at_dx, drg_weight, visits_last_year.
_AMOUNT = "n|num|number|count|total|score|weight|days|months|years|time|age|since|to|per|last|prior|past|within"
# Epic ends its category columns in _C, and so do these measurements.
_IN_C = "temp|temperature|hdl|ldl|protein|cystatin|vitamin|a1|hba1"

# Each is searched for in the header's words, in lower case with a space between them.
_HINTS: dict[Hint, str] = {
    "index": r"^(unnamed \d+|index level \d+|row ?(id|num|number))$",
    "patient": rf"({_PERSON}|\b({_SHORT_PERSON})) ?(durable )?(id|key|sk|identifier|hash)$"
    rf"|\b(mrn|csn|ssn|uuid|guid|empi|usubjid|uniquepid)\b|\b({_NAME}|email|address)$"
    r"|^(p?id|patient|subject|person|encounter|name)$",
    "serial": rf"({_PERSON}|\b({_SHORT_PERSON}|hospital)) ?(no|nbr|num|number|ref)$",
    "numbered": r"(no|nbr|nr|num|number|ref|\b[cuhm]rn)$",
    "staff": rf"\b({_STAFF}) ?(id|key|name|npi)$|^npi$",
    "site": r"^(site|hospital|care site) ?(id|key)?$",
    "birth year": r"birth ?year|year of birth|^yob$",
    "period": rf"^(?!.*\b({_AMOUNT}|of life)\b)(\D*(year|month|quarter)( group)?|(\D+ )?(yr|fy|qtr)|week)$",
    "date": r"\b(date|dt|dttm|dtm|time|ts|instant|dob|dod|day|at|when|on)\b|(date|time|dttm|stamp)(key|id)?$",
    "code": rf"^(?!.*\b({_AMOUNT}|{_IN_C})\b).*"
    rf"(\b({_CODE})( ?\d+| ?(id|key|code|cd|cm|primary|main|group))*|\w\w\w c)$",
    "amount": rf"\b({_AMOUNT}|dose|quantity)\b",
    "key": r"\b(id|key|sk|identifier)$|^(ward|unit|bed|room|department|location)id$",
}
_PLACE_OR_RUN = (
    rf"\b({_STAFF}|npi|ward|unit|bed|room|site|hospital|department|location|batch|model|run|extract) ?(id)?\b"
)


@lru_cache(maxsize=4096)
def parse_hints(header: str) -> frozenset[Hint]:
    return frozenset(hint for hint, pattern in _HINTS.items() if re.search(pattern, split_words(header)))


def can_name_patients(header: str) -> bool:
    """Whether an id under this header could be a patient's or a stay's, and not a ward's or a doctor's."""
    said = parse_hints(header)
    if re.search(rf"\b(({_PART_OF_NAME}) ?name|address)$", split_words(header)):
        return False
    return bool(said & {"patient", "serial"}) or not ("index" in said or re.search(_PLACE_OR_RUN, split_words(header)))


def is_lifelong(header: str) -> bool:
    """Whether the column hardly changes between one patient's rows."""
    return bool(re.search(r"^(anchor |patient |pat )?age\b|\b(dob|birth)", split_words(header)))


def is_named_as_post_outcome(header: str) -> bool:
    later = r"discharge|expire|death|died|surviv|\blos\b|length of stay|\bactual"
    return bool(re.search(later, split_words(header))) and not re.search(
        r"\b(prior|prev|previous|last|pre)\b", split_words(header)
    )


def is_named_as_follow_up(header: str) -> bool:
    return bool(
        re.search(
            r"follow ?up ?(time|days|months|years)?$|^fu ?(time|days)|^tte$|^surv\w* ?(time|days)", split_words(header)
        )
    )


def is_named_as_duration(header: str) -> bool:
    """Whether the column could be a length of time from the score on."""
    words = split_words(header)
    is_duration = re.search(r"duration|follow ?up|\bfu\b|surv|time|\b(days?|months?|years?)\b", words)
    return bool(is_duration) and not re.search(r"\b(age|since|prior|prev|previous|last|pre|before)\b", words)


def is_named_as_sample_weight(header: str) -> bool:
    return bool(re.search(r"\b(sampl\w*|survey|design|case) ?(weight|wgt|wt)s?\b", split_words(header)))


def split_words(header: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", header)
    return " ".join(re.findall(r"[^\W_]+", spaced.lower()))

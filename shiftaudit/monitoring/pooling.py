"""Sites that share a model, watched as one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shiftaudit.monitoring.episodes import Episode, detect_change_points
from shiftaudit.monitoring.likelihood_ratios import SIZES, DailyLogLikelihoodRatios
from shiftaudit.stats.arrays import Floats

MIN_SITES = 3  # of two, the larger decides
LEANING = 2.0  # log likelihood
WIDESPREAD = 3.0  # log likelihood that must be left without the site that shows the most


@dataclass(frozen=True)
class Site:
    likelihood_ratios: DailyLogLikelihoodRatios
    episodes: list[Episode]

    @property
    def calm(self) -> DailyLogLikelihoodRatios:
        """Without the days of its own episodes, which are reported as its own."""
        daily, kept = self.likelihood_ratios, np.ones(len(self.likelihood_ratios.days), dtype=bool)
        for episode in self.episodes:
            is_over = episode.recovery is not None and daily.days >= np.datetime64(episode.recovery.day)
            kept &= (daily.days < np.datetime64(episode.onset.low)) | is_over
        return daily.select_days(kept)


def find_shared_episode(sites: Sequence[Site], alarms_a_year: float) -> Episode | None:
    """Harm that stands across the sites, beyond what each shows alone."""
    parts = [calm for site in sites if len((calm := site.calm).days)]
    if (
        len(parts) < MIN_SITES
        or (episode := detect_change_points(pool_sites(parts), alarms_a_year).open_episode) is None
    ):
        return None
    by_site = np.array([_sum_since_onset(part, episode) for part in parts])
    return episode if (by_site.sum(axis=0) - by_site.max(axis=0)).max() >= WIDESPREAD else None


def is_seen_elsewhere(site: Site, others: Sequence[Site]) -> bool:
    """Whether the others, taken together, lean the same way since the site's onset."""
    standing = [episode for episode in site.episodes if episode.recovery is None]
    return any(
        np.max(sum(_sum_since_onset(other.likelihood_ratios, one) for other in others)) >= LEANING for one in standing
    )


def _sum_since_onset(daily: DailyLogLikelihoodRatios, episode: Episode) -> Floats:
    """`(sizes,)` of evidence for the episode's hypothesis."""
    is_episode_hypothesis = [hypothesis.key == episode.hypothesis.key for hypothesis in daily.hypotheses]
    return daily.evidence[is_episode_hypothesis][..., daily.days >= np.datetime64(episode.onset.day)].sum(axis=(0, 2))


def pool_sites(parts: Sequence[DailyLogLikelihoodRatios]) -> DailyLogLikelihoodRatios:
    """Each site is held to its own source. The errors of different sources cancel; those of a shared one do not."""
    hypotheses = list({hypothesis.key: hypothesis for part in parts for hypothesis in part.hypotheses}.values())
    position, days = (
        {hypothesis.key: index for index, hypothesis in enumerate(hypotheses)},
        np.unique(np.concatenate([p.days for p in parts])),
    )
    evidence = np.zeros((len(hypotheses), len(SIZES), len(days)))
    information, repeats = np.zeros((2, len(hypotheses), len(days)))
    errors: dict[bytes, Floats] = {}
    for part in parts:
        rows, columns = (
            np.array([position[hypothesis.key] for hypothesis in part.hypotheses]),
            np.searchsorted(days, part.days),
        )
        evidence[np.ix_(rows, np.arange(len(SIZES)), columns)] += part.evidence
        information[np.ix_(rows, columns)] += part.information
        repeats[np.ix_(rows, columns)] += part.repeats
        # Sites with one source have the same doubts, to the last digit.
        error = errors.setdefault(part.baseline_variance.tobytes(), np.zeros(len(hypotheses)))
        error[rows] += part.information.sum(axis=1) * np.sqrt(part.baseline_variance)
    uncertainty = sum(error**2 for error in errors.values()) / np.maximum(information.sum(axis=1), 1e-9) ** 2
    return DailyLogLikelihoodRatios(hypotheses, days, evidence, information, repeats, uncertainty)

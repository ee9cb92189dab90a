"""The experiments of Zhang et al. 2023, with `importance` and `robust` in parallel. Figures go to docs/figures.

Usage: python benchmarks/reproduce.py [NAME…]. Default: all. `icu` and `countries` need SHIFTAUDIT_DATA.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MPLBACKEND="agg")

import sys

from zhang import faces, gaussian, hospitals, mnist, spurious

EXPERIMENTS = {
    "closed-form": gaussian.run_closed_form,
    "convergence": gaussian.run_convergence,
    "spurious": spurious.run_four_settings,
    "baselines": spurious.run_baselines,
    "mnist": mnist.run_colored_mnist,
    "faces": faces.run_random_shifts,
    "faces-grid": faces.run_grid,
    "icu": hospitals.run_older_patients,
    "countries": hospitals.run_countries,
    "embeddings": hospitals.run_embeddings,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or EXPERIMENTS:
        print(f"== {name}: {EXPERIMENTS[name].__doc__}", flush=True)
        EXPERIMENTS[name]()

"""Validate a simulated hourly model in two other tools' layouts: python examples/vendor_layouts/run.py [DIR]"""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from shiftaudit.simulation.hourly_log import convert_to_meds, convert_to_seismometer, simulate_log

THRESHOLD = 0.1
COMMANDS = (
    "validate predictions.parquet --layout usage_config.yaml --events events.parquet --html seismometer.html",
    "validate meds.parquet --layout meds --html meds.html",
)


def main(output_directory):
    output_directory.mkdir(parents=True, exist_ok=True)
    log = simulate_log(2000, seed=1)
    predictions, events = convert_to_seismometer(log)
    for name, table in {"predictions": predictions, "events": events, "meds": convert_to_meds(log, THRESHOLD)}.items():
        table.to_parquet(output_directory / f"{name}.parquet", index=False)
    shutil.copy(Path(__file__).with_name("usage_config.yaml"), output_directory)
    for command in COMMANDS:
        arguments = shlex.split(f"{command} --threshold {THRESHOLD}")
        print(f"$ shiftaudit {shlex.join(arguments)}", flush=True)
        subprocess.run([sys.executable, "-m", "shiftaudit", *arguments], cwd=output_directory, check=True)


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else "shiftaudit-layouts"))

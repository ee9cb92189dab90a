"""A seeded stateful test: after every step, the stored table equals a replay of the ingested files in a dict."""

import random
import shutil
import subprocess
from dataclasses import dataclass, field

import pandas as pd
import pytest

from fed import TODAY, create_workspace, read_stored, write_export
from workspaces import Site

STEP_COUNT = 30
FILE_FORMATS = [{}, {"sep": ";", "lineterminator": "\r\n"}, {"date_format": "%Y-%m-%dT%H:%M:%S.000"}]


@dataclass
class Export:
    """`rows` maps an id to its `(day, bun)`. The lower the `age`, the later the file was modified."""

    name: str
    age: int
    rows: dict


@dataclass
class Model:
    ingested: list = field(default_factory=list)

    def replay(self, *added):
        table = {}
        for export in sorted([*self.ingested, *added], key=lambda export: -export.age):
            table |= export.rows
        return table

    def would_revert(self, export):
        before, after = self.replay(), self.replay(export)
        return any(
            after[key][column] != before[key][column] and after[key][column] == old.rows[key][column]
            for old in self.ingested
            for key in old.rows
            for column in (0, 1)
        )


class Simulation:
    def __init__(self, directory, command, seed):
        self.directory, self.command, self.random = directory, command, random.Random(seed)
        (directory / "0").mkdir()
        self.site = create_workspace(directory / "0", {"files": "drop/*", "key": "id"})
        self.model, self.step, self.next_id = Model(), 0, 0

    def draw_row(self):
        return self.random.randrange(1, 40), self.random.randrange(10**6)

    def deliver(self, rows, is_late=False, name=None):
        age = 10**6 - 1000 * self.step + is_late * (1000 * self.random.randrange(1, 20) + 10 * self.step + 5)
        export = Export(name or f"{self.step}.{self.random.choice(['csv', 'csv', 'parquet'])}", age, rows)
        table = pd.DataFrame([(key, *row) for key, row in rows.items()], columns=["id", "day", "bun"])
        table = table.assign(scored_at=TODAY - pd.to_timedelta(table["day"], "D"), risk=0.1, died=0)
        table["note" + " " * self.step] = None  # so that no two files have the same bytes
        write_export(self.site, export.name, table.drop(columns="day"), age, **self.random.choice(FILE_FORMATS))
        if not self.model.would_revert(export):
            self.command(self.site, "fetch")
        else:
            assert f"{export.name} is held back" in self.command(self.site, "fetch", status=1).err
            self.verify_table()
            if self.random.random() < 0.5:
                self.command(self.site, "fetch", "--retract", export.name)
                return
            self.command(self.site, "fetch", "--accept", export.name)
        self.model.ingested.append(export)

    def sample_stored_rows(self):
        table = self.model.replay()
        return {key: table[key] for key in self.random.sample(sorted(table), len(table) // 2)}

    def draw_new_rows(self):
        self.next_id += 6
        return {key: self.draw_row() for key in range(self.next_id - 6, self.next_id)}

    def add_rows(self):
        self.deliver(self.sample_stored_rows() | self.draw_new_rows())

    def correct_rows(self):
        self.deliver({key: self.draw_row() for key in self.sample_stored_rows()})

    def deliver_late_file(self):
        self.deliver({key: self.draw_row() for key in self.sample_stored_rows()} | self.draw_new_rows(), is_late=True)

    def resave_file(self):
        export = self.random.choice(self.model.ingested)
        self.deliver(export.rows, name=self.random.choice([export.name, None]))

    def delete_file(self):
        (self.site.root / "drop" / self.random.choice(self.model.ingested).name).unlink(missing_ok=True)
        self.command(self.site, "fetch")

    def retract_file(self):
        if len(self.model.ingested) > 1:
            name = self.random.choice(self.model.ingested).name
            self.command(self.site, "fetch", "--retract", name, "--yes")
            self.model.ingested.remove([export for export in self.model.ingested if export.name == name][-1])

    def restore_backup(self):
        """Without the private state, and with new modification times."""
        self.copy_workspace(".git", ".dvc", "data", "drop")

    def clone_workspace(self):
        subprocess.run(["git", "clone", "-q", self.site.root, self.directory / str(self.step)], check=True)
        self.copy_workspace(".dvc/cache", "drop")

    def copy_workspace(self, *names):
        destination = self.directory / str(self.step)
        for name in names:
            shutil.copytree(self.site.root / name, destination / name, copy_function=shutil.copyfile)
        shutil.copy(self.site.root / "params.yaml", destination)
        self.site = Site(destination)
        assert "nothing new" in self.command(self.site, "fetch").out

    def verify_table(self):
        from shiftaudit.config.file_format import PLAIN
        from shiftaudit.integrations import snapshots

        if (self.site.root / "data/log.parquet").exists():
            table = read_stored(self.site)
        else:  # A clone has no working copy yet.
            pinned = snapshots.pin_snapshot(self.site.workspace, self.site.workspace.get_deployment("north").target)
            table = snapshots.fetch_rows(pinned, PLAIN).rows.to_pandas()
        days = (TODAY - pd.to_datetime(table["scored_at"], format="mixed")).dt.days
        actual = zip(table["id"].astype(int), zip(days, table["bun"].astype(int), strict=True), strict=True)
        assert sorted(actual) == sorted(self.model.replay().items())


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_the_table_follows_the_model_through_any_sequence_of_files(seed, tmp_path, command, monkeypatch):
    monkeypatch.setattr("shiftaudit.integrations.ingestion.file_source.QUIET_SECONDS", 0)
    monkeypatch.setattr("shiftaudit.integrations.ingestion.ledger.UNTIMED_ROWS", 16)
    monkeypatch.setattr("shiftaudit.integrations.ingestion.ledger.FILES_PER_BLOCK", 4)
    simulation = Simulation(tmp_path, command, seed)
    actions = ["add_rows", "correct_rows", "resave_file", "resave_file", "deliver_late_file", "delete_file"]
    actions += ["retract_file", "retract_file", "restore_backup", "clone_workspace"]
    for action in ["add_rows", *simulation.random.sample(actions * (STEP_COUNT // len(actions)), STEP_COUNT)]:
        simulation.step += 1
        getattr(simulation, action)()
        simulation.verify_table()

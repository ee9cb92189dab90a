"""DVC and git repositories as people really keep them."""

import hashlib
import os
import shutil
import subprocess
import sys

import pytest

from shiftaudit.integrations import git, versioning
from shiftaudit.simulation.hospital import patients

pytestmark = pytest.mark.slow

TEXT = patients(300, 1).to_csv(index=False)


def run_dvc(directory, *arguments):
    subprocess.run([sys.executable, "-m", "dvc", *map(str, arguments), "--quiet"], cwd=directory, check=True)


def count_audited_rows(command, site, **target):
    site.set("north", target=target)
    command(site, "audit")
    return site.records()[-1]["rows"]["target"]["labelled"]


def test_a_file_that_dvc_2_added(make_site, command):
    site, md5 = make_site(), hashlib.md5(TEXT.encode()).hexdigest()
    (stored := site.root / ".dvc/cache" / md5[:2] / md5[2:]).parent.mkdir()
    stored.write_bytes(TEXT.replace("\n", "\r\n").encode())
    (site.root / "old.csv.dvc").write_text(f"outs:\n- md5: {md5}\n  path: old.csv\n")
    git.commit_paths(site.root, [site.root / "old.csv.dvc"], "Add")
    assert count_audited_rows(command, site, path="old.csv") == 300


def test_a_project_in_a_subfolder_by_path_and_by_url_with_a_remote_added_later(make_site, command, tmp_path):
    site, project = make_site(), tmp_path / "top/project"
    project.mkdir(parents=True)
    git.run_git(project.parent, "init", "--quiet")
    run_dvc(project, "init", "--subdir")
    git.commit_paths(project, [project / ".dvc"], "Set up")
    first = versioning.add_snapshots(site.workspace, project, {"log.csv": patients(300, 1)}, "Add")
    assert count_audited_rows(command, site, repo=str(project), path="log.csv") == 300
    run_dvc(project, "remote", "add", "-d", "store", tmp_path / "remote")
    git.commit_paths(project, [project / ".dvc/config"], "Add a remote")
    run_dvc(project, "push")
    shutil.rmtree(site.root / ".shiftaudit/cache")
    assert count_audited_rows(command, site, repo=project.parent.as_uri(), path="project/log.csv", rev=first) == 300


def test_a_bare_remote_with_an_unborn_head_an_old_commit_and_a_folder_whose_remote_is_down(
    make_site, command, tmp_path, monkeypatch
):
    site, upstream, bare = make_site(), tmp_path / "upstream", tmp_path / "bare.git"
    (tmp_path / "data").mkdir()
    (tmp_path / "data/log.csv").write_text(TEXT)
    versioning.create_repository(site.workspace, upstream)
    first = versioning.add_snapshots(site.workspace, upstream, {"data": tmp_path / "data"}, "Add")
    run_dvc(upstream, "remote", "add", "-d", "store", tmp_path / "remote")
    git.commit_paths(upstream, [upstream / ".dvc/config"], "Add a remote")
    run_dvc(upstream, "push")
    git.run_git(tmp_path, "init", "--quiet", "--bare", "--initial-branch", "master", str(bare))
    git.run_git(upstream, "push", "--quiet", str(bare), "main")
    (tmp_path / "remote").rename(tmp_path / "down")
    site.set("north", target={"repo": bare.as_uri(), "path": "data/log.csv", "rev": first})

    def comes_back(seconds):
        if seconds >= 1 and (tmp_path / "down").exists():
            shutil.rmtree(tmp_path / "remote", ignore_errors=True)
            (tmp_path / "down").rename(tmp_path / "remote")

    monkeypatch.setattr("prefect.task_engine.time.sleep", comes_back)
    command(site, "audit")
    assert site.records()[0]["rows"]["target"]["labelled"] == 300
    assert not (tmp_path / "down").exists()


def test_signatures_in_the_log(make_site, command):
    site = make_site()
    header, _, message = git.run_git(site.root, "cat-file", "commit", "HEAD").partition("\n\n")
    signature = "gpgsig -----BEGIN SSH SIGNATURE-----\n x\n -----END SSH SIGNATURE-----"
    (site.root / ".git/signed").write_text(f"{header}\n{signature}\n\n{message}\n")
    git.run_git(
        site.root, "update-ref", "HEAD", git.run_git(site.root, "hash-object", "-w", "-t", "commit", ".git/signed")
    )
    git.run_git(site.root, "config", "log.showSignature", "true")
    command(site, "backfill", "north")
    assert len(site.records()) == 1


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder away")
def test_a_repository_of_another_user(make_site, command):
    site = make_site()
    os.chown(site.root, 12345, 12345)
    assert "owned by another user" in command(site, "audit", status=1).err

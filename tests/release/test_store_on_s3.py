import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from xgen_core.errors import InputError, Refused
from xgen_core.release import lease, retention
from xgen_core.release.files import write_private
from xgen_core.release.ledger import Judged, Ledger
from xgen_core.release.mirror import Mirror
from xgen_core.release.run import Run
from xgen_core.release.s3 import S3Url
from xgen_core.release.store import Store, synced

RELEASE = "releases/people"


@pytest.fixture
def url(s3_url, monkeypatch, own_store):
    monkeypatch.setenv("XGEN_STORE", s3_url)
    return S3Url.parse(s3_url)


def test_holders_take_turns_for_longer_than_a_lease(url, monkeypatch):
    monkeypatch.setattr(lease, "LEASE_SECONDS", 2.0)

    def add(pause):
        mirror = Mirror(url)
        with mirror.locked(mirror.root / RELEASE, keep=True):
            path = mirror.root / RELEASE / "ledger.jsonl"
            before = path.read_bytes() if path.exists() else b""
            time.sleep(pause)
            write_private(path, before + b"x")

    url.listing()
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(add, [3.5, 0.5, 0.5]))
    assert (url / RELEASE / "ledger.jsonl").read_bytes() == b"xxx"


@pytest.mark.parametrize("overtaken", ["locks/people", f"{RELEASE}/ledger.jsonl"])
def test_a_holder_that_was_overtaken_changes_nothing(url, project, overtaken):
    spec = project.spec()
    with pytest.raises(Refused, match="another process"), Store(spec.project).lock(spec.name):
        Ledger(spec).append(Judged(digest="a", passed=True, failed=[]))
        (url / overtaken).write(b"")
    assert Ledger(spec).events == []


def test_tasks_of_one_run_keep_each_others_files(url):
    first, second = Mirror(url), Mirror(url)
    mine, theirs = (mirror.root / RELEASE / "runs" / "r" for mirror in (first, second))
    (first.remote(mine) / "model").write(b"old")
    with first.using(mine, keep=False), second.using(theirs, keep=False):
        write_private(mine / "a", b"a")
        (mine / "model").unlink()
        write_private(theirs / "b", b"b")
        first.push(mine)
        second.push(theirs)
    assert sorted(first.remote(mine).listing()) == ["a", "b"]
    assert list(mine.iterdir()) == []


def test_idle_runs_are_swept(url, project, monkeypatch):
    spec = project.spec()
    with synced(spec, "night"):
        write_private(Run.open(spec, "night").table("people").extract, b"rows")
    retention.sweep(spec)
    assert url.glob("*/extract.arrow")
    monkeypatch.setattr(retention, "RETENTION", timedelta(seconds=-5))
    retention.sweep(spec)
    assert not url.glob("*/runs/*")


def test_the_policy_in_the_store_holds(url, project):
    (url / "policy.yaml").write(b"approval: {approvers: [ann]}")
    with pytest.raises(Refused, match="operator's policy"):
        Run.open(project.spec(), "night")


def test_bad_places_are_named(url, project, monkeypatch):
    (url / RELEASE / "ledger.jsonl").write(b"")
    with pytest.raises(InputError, match="lost its secret"):
        Store(project.folder).secret()
    with pytest.raises(InputError, match="overlaps the confidential store"):
        Run.open(project.spec(publish={"to": f"{url}/out"}), "night")
    for store, cause in (("s3://absent/x", "NoSuchBucket"), ("s3://me:hunter2@xgen/x", "without credentials")):
        monkeypatch.setenv("XGEN_STORE", store)
        with pytest.raises(InputError, match=cause) as caught:
            Store(project.folder).secret()
        assert "hunter2" not in str(caught.value)

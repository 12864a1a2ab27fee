import numpy as np
import pandas as pd
import pytest

from xgen_core.errors import Refused
from xgen_core.gate.evidence import Evidence
from xgen_core.gate.exposure import judge_exposure
from xgen_core.gate.limits import Limits
from xgen_core.release.approvals import decide
from xgen_core.release.pipeline import publish_candidate, run_release
from xgen_core.tables.preparation import Preparation
from xgen_core.tables.schema import infer_schema


def test_copies_spread_over_many_versions_are_found_together(project):
    train, holdout = project.people(4000, 1), project.people(1000, 2)
    preparation = Preparation.fit(train, infer_schema(train))
    sides = {"train": preparation.encode(train), "holdout": preparation.encode(holdout)}
    evidence = Evidence(table="people", preparation=preparation, frame=project.people(4000, 3), seed=0, **sides)

    def versions(copied):
        """The first lacks a column."""
        frames = [pd.concat([project.people(500, 10 + at), train[at * copied : (at + 1) * copied]]) for at in range(12)]
        frames = [frame.reset_index(drop=True) for frame in frames]
        return [frames[0].drop(columns="region"), *frames[1:]]

    assert judge_exposure(evidence, versions(0), Limits()).passed
    failed = {check.name for check in judge_exposure(evidence, versions(8), Limits()).failures}
    assert "exposure_exact_copies" in failed
    assert judge_exposure(evidence, [], Limits()).checks == []


def test_a_later_release_is_tested_with_the_earlier_and_says_whom_that_covers(project):
    spec = project.spec({"engine": "ar"})
    assert run_release(spec, approve=lambda candidate: True).status == "published"
    people = project.people()
    people["person_id"] = np.where(people.index < 500, people["person_id"] + 5000, people["person_id"])
    project.save(people)
    spec = project.spec(tables={"renamed": {"source": {"path": "people.csv"}, "engine": "ar"}})
    candidate = run_release(spec, approve=lambda candidate: None).candidate
    assert "exposure_membership" in {check.name for check in candidate.verdict.checks}
    exposure = candidate.context.exposure["renamed"]
    assert exposure.coverage == pytest.approx(2 / 3, abs=0.05)
    assert len(exposure.membership) == 2
    assert "Exposure over time" in candidate.report_path.read_text()


def test_a_candidate_that_was_not_tested_with_the_latest_version_is_never_published(waiting):
    project, spec, _, first = waiting()
    project.save(project.people(seed=1))
    second = project.check(spec, "second").candidate().digest
    for digest in (first, second):
        decide(spec, digest, approve=True, by="ann", via="cli")
    publish_candidate(spec, first)
    with pytest.raises(Refused, match="Start a new run"):
        publish_candidate(spec, second)
    again = project.check(spec, "third").candidate()
    assert "exposure_membership" in {check.name for check in again.verdict.checks}


def test_rejected_rows_stay_rejected_after_another_version(project):
    spec = project.spec({"engine": "ar"})
    assert run_release(spec, approve=lambda candidate: False).status == "rejected"
    project.save(project.people(seed=1))
    assert run_release(spec, approve=lambda candidate: True).status == "published"
    project.save(project.people())
    assert run_release(spec, approve=lambda candidate: True).status == "rejected"

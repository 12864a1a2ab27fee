from pathlib import Path

import pytest

from tests.cli.support import clinic, xgen


def states(spec: Path) -> list[str]:
    return [entry["status"] for entry in xgen("list", spec, "--json").json["candidates"]]


def nothing_published(spec: Path) -> bool:
    return not list((spec.parents[2] / "published").rglob("manifest.json"))


def test_off_a_terminal_run_stops_and_says_how_to_go_on(waiting):
    answer = xgen("run", waiting, "--json", expect=3).json
    assert answer["status"] == "awaiting_approval"
    assert "path" not in answer
    assert f"xgen approve {waiting} {answer['digest'][:12]}" in xgen("run", waiting, expect=3).out
    assert nothing_published(waiting)


def test_approve_publishes_the_candidate_that_was_shown(waiting):
    digest = xgen("show", waiting, "--json").json["digest"]
    answer = xgen("approve", waiting, digest[:12], "--reason", "fine [red]\x1b[2J", "--json").json
    assert (answer["status"], answer["digest"]) == ("published", digest)
    assert states(waiting) == ["published"]
    assert digest[:12] in xgen("list", waiting).out
    assert r"fine [red]\x1b[2J" in xgen("show", waiting).out
    xgen("verify", answer["path"])


def test_a_rejected_candidate_is_never_published(waiting):
    assert xgen("reject", waiting, "--reason", "not yet", "--json").json["status"] == "rejected"
    xgen("approve", waiting, expect=3)
    assert xgen("run", waiting, "--approve", "--json", expect=3).json["status"] == "rejected"
    assert states(waiting) == ["rejected"]
    assert nothing_published(waiting)


def test_with_several_waiting_a_digest_is_needed(waiting):
    older = xgen("show", waiting, "--json").json["digest"]
    clinic(seed=2).to_csv(waiting.parents[2] / "clinic.csv", index=False)
    xgen("run", waiting, expect=3)
    assert "several" in xgen("approve", waiting, expect=2).err
    xgen("reject", waiting, xgen("show", waiting, "--json").json["digest"])
    assert states(waiting) == ["rejected", "awaiting_approval"]
    assert "several" in xgen("reject", waiting, expect=2).err
    assert "was rejected" in xgen("approve", waiting, expect=3).text
    xgen("reject", waiting, older[:12])
    assert states(waiting) == ["rejected", "rejected"]


def test_an_unknown_digest_decides_nothing(waiting):
    xgen("approve", waiting, "0123456789ab", expect=2)
    assert states(waiting) == ["awaiting_approval"]


@pytest.mark.parametrize(
    ("typed", "status"),
    [("approve\n", "published"), ("reject\n", "rejected"), ("\n", "awaiting_approval"), ("", "awaiting_approval")],
)
def test_on_a_terminal_run_shows_the_scorecard_and_asks(waiting, typed, status):
    answer = xgen("run", waiting, typed=typed, expect=0 if status == "published" else 3)
    assert "Publish this candidate?" in answer.err.partition("Candidate: ")[2]
    assert states(waiting) == [status]


def test_named_approvers_are_not_bypassed(waiting):
    waiting.write_text(waiting.read_text() + "approval: {approvers: [privacy-officer]}\ngate: {dcr: {min: 0.8}}\n")
    assert "approvers" in xgen("run", waiting, "--approve", expect=3).err
    answer = xgen("run", waiting, typed="approve\n", expect=3)
    assert "Publish this candidate?" not in answer.text
    assert "gate.dcr" in answer.out.partition("Result")[0]
    xgen("approve", waiting, expect=3)
    assert nothing_published(waiting)

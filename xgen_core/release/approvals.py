"""Recording a decision on a candidate, and who may make it."""

from xgen_core.errors import Refused
from xgen_core.release.candidate import Candidate
from xgen_core.release.history import WAITING, Standing
from xgen_core.release.ledger import Decision, ExposureAccepted, Offered
from xgen_core.release.manifest import Via, person
from xgen_core.release.policy import enforce_policy, not_among, policy_for
from xgen_core.release.spec import Spec
from xgen_core.release.store import Store


def decide(
    spec: Spec, digest: str, *, approve: bool, by: str, via: Via, reason: str = "", run_id: str | None = None
) -> None:
    """Writes the decision to the ledger or raises `Refused`. Repeating a decision changes nothing.

    `run_id` is the run in which the person answered. Without it, the run that last offered the candidate is meant.
    """
    with Store(spec.project).lock(spec.name):
        # A rejection releases nothing, so a spec that goes under the policy is no cause to lose one.
        policy = enforce_policy(spec) if approve else policy_for(spec)
        standing = Standing(spec)
        entry = standing.entry(digest)
        declines_exposure = not approve and via == "airflow" and not not_among([by], policy.exposure_approvers(spec))
        if not declines_exposure:
            _require_standing_to_decide(spec, by, via)
        own = _triggered(standing, digest, by, run_id) or via == "self"
        if approve and own and spec.approval.approvers:
            raise Refused(f'"{by}" triggered this run, so can\'t approve it. Ask another approver.')
        if entry.state == ("published" if approve else "rejected"):
            return
        if entry.state not in (*WAITING, "approved") and (approve or entry.state != "expired"):
            raise entry.refusal()
        if approve:
            Candidate.of(spec, digest).contents()
            if any(person(approval.by) == person(by) for approval in entry.approvals):
                return
            if spec.approval.approvers:
                _require_reason(by, reason)
        standing.ledger.append(
            Decision(digest=digest, approve=approve, by=by, via=via, reason=reason, self_approval=approve and own)
        )


def accept_exposure(spec: Spec, digest: str, *, by: str, via: Via, reason: str, run_id: str | None = None) -> None:
    """Lets a candidate go past the limit on exposure over time, or raises `Refused`. It counts as no approval."""
    with Store(spec.project).lock(spec.name):
        entitled = enforce_policy(spec).exposure_approvers(spec)
        standing = Standing(spec)
        entry = standing.entry(digest)
        place = f"{spec.path.name}: approval.exposure_approvers"
        if via != "airflow":
            raise Refused(f"{place}: the command line can't stand in for them. They decide in Airflow.")
        if not_among([by], entitled):
            raise Refused(f'{place}: doesn\'t name "{by}". Ask someone that it, or the policy, names.')
        if _triggered(standing, digest, by, run_id):
            raise Refused(f'"{by}" triggered this run, so can\'t accept its exposure. Ask another exposure approver.')
        if entry.state in ("awaiting_approval", "approved", "published"):
            if entry.exposure_accepted:
                return
            raise Refused(f"candidate {digest[:12]} is within the limit on exposure, so there is nothing to accept.")
        if entry.state != "awaiting_exposure_approval":
            raise entry.refusal()
        _require_reason(by, reason)
        Candidate.of(spec, digest).contents()
        standing.ledger.append(ExposureAccepted(digest=digest, by=by, reason=reason))


def require_no_approvers(spec: Spec) -> None:
    """The command line can't tell who is typing, so it never stands in for named approvers."""
    if spec.approval.approvers:
        raise Refused(
            f"{spec.path.name}: approval.approvers: names approvers, and the command line can't stand in for them. "
            "They decide in Airflow; `xgen up` starts one."
        )


def _require_standing_to_decide(spec: Spec, by: str, via: Via) -> None:
    if not by.strip():
        raise Refused("a decision needs the name of the person who made it.")
    if via != "airflow":
        require_no_approvers(spec)
    elif spec.approval.approvers and not_among([by], spec.approval.approvers):
        raise Refused(f'{spec.path.name}: approval.approvers: doesn\'t name "{by}". Ask someone that it names.')


def _triggered(standing: Standing, digest: str, by: str, run_id: str | None) -> bool:
    offers = [offer for offer in standing.ledger.of(Offered, digest) if run_id in (None, offer.run_id)]
    if not offers:
        raise Refused(f"candidate {digest[:12]} is not this run's. Decide in the run that made it.")
    return person(by) == person(offers[-1].triggered_by or "")


def _require_reason(by: str, reason: str) -> None:
    if not any(character.isalnum() for character in reason):
        raise Refused(f'"{by}" gave no reason, which a named approver must. Answer again with one.')

"""Recording a decision on a candidate, and who may make it."""

from xgen_core.errors import Refused
from xgen_core.release.candidate import Candidate
from xgen_core.release.history import Standing
from xgen_core.release.ledger import Decision, Offered
from xgen_core.release.manifest import Via
from xgen_core.release.spec import Spec
from xgen_core.release.store import Store


def decide(
    spec: Spec, digest: str, *, approve: bool, by: str, via: Via, reason: str = "", run_id: str | None = None
) -> None:
    """Writes the decision to the ledger or raises `Refused`. Repeating a decision changes nothing.

    `run_id` is the run in which the person answered. Without it, the run that last offered the candidate is meant.
    """
    with Store(spec.project).lock(spec.name):
        standing = Standing(spec)
        entry = standing.entry(digest)
        _require_standing_to_decide(spec, by, via)
        offers = [offer for offer in standing.ledger.of(Offered, digest) if run_id in (None, offer.run_id)]
        if not offers:
            raise Refused(f"candidate {digest[:12]} is not this run's. Decide in the run that made it.")
        own = via == "self" or by.casefold() == (offers[-1].triggered_by or "").casefold()
        if approve and own and spec.approval.approvers:
            raise Refused(f'"{by}" triggered this run, so can\'t approve it. Ask another approver.')
        if entry.state == ("published" if approve else "rejected"):
            return
        if entry.state not in ("awaiting_approval", "approved") and (approve or entry.state != "expired"):
            raise entry.refusal()
        if approve:
            Candidate.of(spec, digest).contents()
            if any(approval.by == by for approval in entry.approvals):
                return
        standing.ledger.append(
            Decision(digest=digest, approve=approve, by=by, via=via, reason=reason, self_approval=approve and own)
        )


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
    elif spec.approval.approvers and by not in spec.approval.approvers:
        raise Refused(f'{spec.path.name}: approval.approvers: doesn\'t name "{by}". Ask someone that it names.')

"""The approval form. Its answer counts only once it is in the release store, under the candidate's digest."""

from typing import Any

from airflow.providers.standard.operators.hitl import HITLOperator
from airflow.sdk import Context, Param
from airflow.sdk.configuration import conf
from airflow.sdk.execution_time.hitl import HITLUser

from xgen_airflow.faults import discreetly
from xgen_airflow.tasks import open_run
from xgen_core.cli.outcomes import SHORT_DIGEST
from xgen_core.errors import Refused
from xgen_core.release.approvals import decide
from xgen_core.release.candidate import Candidate
from xgen_core.release.history import Entry, find_entry
from xgen_core.release.ledger import now
from xgen_core.release.spec import Spec
from xgen_core.report.scorecard import scorecard_markdown


def options_for(digest: str) -> list[str]:
    """Airflow keeps a form's text when its task is cleared, so the answer itself must name the candidate."""
    return [f"Approve {digest[:SHORT_DIGEST]}", f"Reject {digest[:SHORT_DIGEST]}"]


class Approve(HITLOperator):
    """Asks one person. There is no default answer, so a timeout fails the task. A retry asks again."""

    template_fields = ()  # The form holds column names and lines of the spec, which must stay text.

    def __init__(self, *, spec: Spec, **kwargs: Any) -> None:
        reason = Param(None, type=["string", "null"], title="Reason", description="Recorded with your decision.")
        kwargs |= {"params": {"reason": reason}, "do_xcom_push": False}
        super().__init__(
            subject=f"Publish {spec.name}?", options=["Not ready"], response_timeout=spec.approval.timeout, **kwargs
        )
        self.spec = spec

    def execute(self, context: Context) -> None:
        if discreetly(lambda: self._fill_form(context)):
            super().execute(context)

    def execute_complete(self, context: Context, event: dict[str, Any]) -> None:
        discreetly(lambda: self._record(context, event))

    def _fill_form(self, context: Context) -> bool:
        """False when there is nothing to ask, as after the task was cleared."""
        run = open_run(self.spec, context)
        candidate = run.candidate()
        entry = find_entry(self.spec, candidate.digest)
        if entry.state in ("approved", "published"):
            print(f"Candidate {candidate.digest} already has all its approvals.")
            return False
        if entry.state != "awaiting_approval":
            raise entry.refusal()
        self.options = options_for(candidate.digest)
        self.body = _form_text(candidate)
        self.response_timeout = entry.expires - now()  # One deadline covers all the candidate's forms.
        names = self._who_may_answer(entry, run.triggered_by)
        # Airflow matches assignees by id, which is the name only under this manager. The store checks in any case.
        if names and conf.get("core", "auth_manager", fallback="").endswith(".SimpleAuthManager"):
            self.assigned_users = [HITLUser(id=name, name=name) for name in names]
        return True

    def _who_may_answer(self, entry: Entry, triggered_by: str | None) -> list[str]:
        """A form takes one answer, so it isn't offered to anyone whose approval wouldn't count."""
        approval = self.spec.approval
        spent = {name.casefold() for name in (triggered_by or "", *(given.by for given in entry.approvals))}
        names = [name for name in approval.approvers if name.casefold() not in spent]
        if approval.approvers and len(names) + len(entry.approvals) < approval.required:
            raise Refused(
                f'{self.spec.name}: "{triggered_by}" triggered this run, so can\'t approve it, and too few approvers '
                "are left. Trigger a new run as someone else."
            )
        return names

    def _record(self, context: Context, event: dict[str, Any]) -> None:
        if "error" in event or not event.get("responded_by_user"):
            raise Refused(f"{self.spec.name}: nobody answered in time, so nothing is published. Start a new run.")
        run = open_run(self.spec, context)
        digest = run.candidate().digest
        approve, reject = options_for(digest)
        if event["chosen_options"] not in ([approve], [reject]):
            raise Refused(f"{self.spec.name}: the form showed an earlier candidate. Start a new run.")
        approved, user = event["chosen_options"] == [approve], event["responded_by_user"]["name"]
        reason = str((event["params_input"] or {}).get("reason") or "")
        decide(self.spec, digest, approve=approved, by=user, via="airflow", reason=reason, run_id=run.id)
        if not approved:
            raise Refused(f"{self.spec.name}: rejected by {user}. Nothing is published.")
        print(f"Candidate {digest} approved by {user}.")


def _form_text(candidate: Candidate) -> str:
    return "\n\n".join(
        [
            scorecard_markdown(candidate.context),
            f"Your answer applies to these exact files only: `{candidate.digest}`",
            "The full report is on the server:",
            "    " + " ".join(str(candidate.report_path).splitlines()),  # Indented code, so no path is markup.
        ]
    )

"""Everything that a report or a scorecard is made from."""

from pydantic import BaseModel, ConfigDict

from xgen_core.gate.verdict import Verdict


class ReportContext(BaseModel):
    """Recipients see the release's name and part of the verdict. The rest is for the approver."""

    model_config = ConfigDict(frozen=True)

    release: str
    verdict: Verdict
    weakened: list[str] = []
    spec_changes: list[str] = []
    first_release: bool = True
    notes: list[str] = []

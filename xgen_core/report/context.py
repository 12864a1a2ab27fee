"""Everything that a scorecard is made from, and a report apart from its charts. It is stored with the candidate."""

from pydantic import BaseModel, ConfigDict

from xgen_core.gate.verdict import Verdict


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class EngineTrial(_Record):
    engine: str
    capacity: float
    dcr: float
    detection: float


class ReportContext(_Record):
    """Recipients see the release's name and part of the verdict. The rest is for the approver."""

    release: str
    verdict: Verdict
    weakened: list[str] = []
    spec_changes: list[str] = []
    # The verdict on the last published version.
    previous: Verdict | None = None
    # A table judged on its own has no spec and no history.
    standalone: bool = False
    notes: list[str] = []
    trials: dict[str, list[EngineTrial]] = {}

    @property
    def first_release(self) -> bool:
        return self.previous is None

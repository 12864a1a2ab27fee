"""What recipients are told about a version. These fields are the whole allow-list."""

from typing import Literal, Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, JsonValue

from xgen_core.release.files import Record, hash_value

MANIFEST = "manifest.json"

Via = Literal["airflow", "cli", "self"]


class Contents(Record):
    """All that a candidate's digest covers. What recipients may not see is here as a hash only."""

    release: str
    files: dict[str, str]
    spec_sha256: str
    evidence_sha256: str
    libraries: dict[str, str]
    passed: bool
    verdict: dict[str, JsonValue]
    approvals_required: int

    def compute_digest(self) -> str:
        return hash_value(self.model_dump(mode="json", include=set(Contents.model_fields)))


class Approved(BaseModel):
    """An approval without its reason, which is free text and stays in the ledger."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    digest: str
    by: str
    via: Via
    at: AwareDatetime
    self_approval: bool


class Manifest(Contents):
    digest: str
    version: str
    published_at: AwareDatetime
    approvals: list[Approved]
    ledger_head: str
    checksum: str = ""

    def sealed(self) -> Self:
        """With a checksum over every other field, those written after the approval included."""
        return self.model_copy(update={"checksum": hash_value(self.model_dump(mode="json", exclude={"checksum"}))})

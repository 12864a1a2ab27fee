"""What a user can declare about a table's columns. Specs import this, so it stays free of pandas."""

from typing import Any, Literal

from pydantic import Field, model_validator

from xgen_core.settings import Settings

MIN_COUNT = 5

Kind = Literal[
    "integer", "float", "decimal", "boolean", "category", "date", "timestamp", "time", "duration", "id", "pii", "text"
]


class ColumnOptions(Settings):
    kind: Kind | None = None
    fake: str | None = None
    format: str | None = None
    public: bool = False
    rare: Literal["label", "redraw"] = "label"

    @model_validator(mode="before")
    @classmethod
    def _expand_bare_kind(cls, given: Any) -> Any:
        return {"kind": given} if isinstance(given, str) else given


class TableOptions(Settings):
    columns: dict[str, ColumnOptions] = Field(default_factory=dict)
    subject: str | None = None
    min_count: int = Field(default=MIN_COUNT, ge=1)

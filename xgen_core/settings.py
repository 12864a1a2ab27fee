"""The base of everything that users write in a spec."""

from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import InitErrorDetails, PydanticCustomError

from xgen_core.errors import suggest


class Settings(BaseModel):
    """Frozen settings, in which an unknown key is an error that names the nearest known one."""

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in given if isinstance(given, dict) else ():
            if key not in known:
                problem = PydanticCustomError("unknown_key", "unknown key. {fix}", {"fix": suggest(key, known)})
                details = InitErrorDetails(type=problem, loc=(str(key),), input=None)
                raise ValidationError.from_exception_data(cls.__name__, [details])
        return given

"""The base of everything that users write in a spec."""

from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import InitErrorDetails, PydanticCustomError

from xgen_core.errors import InputError, suggest

Declared = TypeVar("Declared", bound=BaseModel)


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


def validated(kind: type[Declared], given: Any, place: str) -> Declared:
    """Settings from a caller's arguments, or an error that names the one at fault."""
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{place}: {'.'.join(map(str, first['loc']))}: {first['msg']}") from None

"""The base of everything that users write in a spec."""

import re
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import InitErrorDetails, PydanticCustomError

from xgen_core.errors import InputError, suggest

Declared = TypeVar("Declared", bound=BaseModel)
_MAPPING = "must be a mapping. Write `key: value` pairs under it."
_CAUSES = {
    "missing": "is required. Add it.",
    "string_type": "must be text. Put it in quotes.",
    "dict_type": _MAPPING,
    "model_type": _MAPPING,
    "tuple_type": "must be a list. Write it as [first, second].",
    "too_short": "is empty. Give at least one.",
    "string_too_short": "is empty. Fill it in.",
}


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
        raise InputError(f"{place}: {explain(error)}") from None


def explain(error: ValidationError) -> str:
    """The first fault only, because later ones are often its echo."""
    fault = error.errors()[0]
    place = ".".join(str(part) for part in fault["loc"] if part != "[key]")
    if fault["type"] == "literal_error":
        cause = "unknown value. " + suggest(fault["input"], re.findall(r"'([^']*)'", fault["ctx"]["expected"]))
    else:
        cause = _CAUSES.get(fault["type"], fault["msg"].removeprefix("Value error, "))
        if cause.startswith("Input should be"):
            cause = f"must be{cause.removeprefix('Input should be')}. Change the value."
    return f"{place}: {cause}" if place else cause

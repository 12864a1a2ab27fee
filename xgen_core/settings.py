"""The base of everything that users write in a spec."""

import re
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails, InitErrorDetails, PydanticCustomError

from xgen_core.errors import InputError, suggest

Declared = TypeVar("Declared", bound=BaseModel)
_FORM = re.compile(r"bool|str|int|float|[a-z-]+\[.+\]")
_CAUSES = {
    "missing": "is required. Add it.",
    "string_type": "must be text. Put it in quotes.",
    "too_short": "is empty. Give at least one.",
    "string_too_short": "is empty. Fill it in.",
    **dict.fromkeys(("dict_type", "model_type"), "must be a mapping. Write `key: value` pairs under it."),
    **dict.fromkeys(("list_type", "tuple_type"), "must be a list. Write it as [first, second]."),
    **dict.fromkeys(("int_type", "int_parsing"), "must be a whole number. Write digits alone, as in 1000."),
    **dict.fromkeys(("float_type", "float_parsing"), "must be a number. Write it as in 0.5."),
    **dict.fromkeys(("bool_type", "bool_parsing"), "must be true or false. Change the value."),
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
    place, fault = _first_fault(error.errors())
    kind, given = fault["type"], fault["input"]
    if given is None and (kind.endswith("_type") or kind == "literal_error"):
        cause = "has no value. Give it one, or remove it."
    elif kind == "literal_error":
        cause = "unknown value. " + suggest(given, re.findall(r"'([^']*)'", fault["ctx"]["expected"]))
    elif kind in ("int_type", "float_type") and isinstance(given, str) and re.fullmatch(r"-?\d+(\.\d+)?", given):
        cause = "must be a number, not text. Remove the quotes."
    else:
        cause = _CAUSES.get(kind, fault["msg"].removeprefix("Value error, "))
        if cause.startswith("Input should be"):
            cause = f"must be{cause.removeprefix('Input should be')}. Change the value."
    return f"{place}: {cause}" if place else cause


def _first_fault(faults: list[ErrorDetails]) -> tuple[str, ErrorDetails]:
    """A setting with several forms has a fault under each form's name. The deepest is in the form that was meant."""
    place, depth = [], 0
    while depth < len(faults[0]["loc"]):
        faults = [fault for fault in faults if len(fault["loc"]) > depth]
        parts = {str(fault["loc"][depth]) for fault in faults}
        are_forms = len(parts) > 1 and all(map(_FORM.fullmatch, parts))
        part = (max(faults, key=lambda fault: len(fault["loc"])) if are_forms else faults[0])["loc"][depth]
        if not are_forms and part != "[key]":
            place.append(str(part))
        faults, depth = [fault for fault in faults if fault["loc"][depth] == part], depth + 1
    return ".".join(place), faults[0]

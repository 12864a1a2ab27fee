"""The spec's `gate:` section. Specs import this, so it stays free of numpy."""

from pydantic import Field

from xgen_core.settings import Settings

MIN_HOLDOUT_SUBJECTS = 100


class AtLeast(Settings):
    min: float = Field(ge=0, le=1)

    def allows(self, value: float) -> bool:
        return value >= self.min

    def __str__(self) -> str:
        return f"at least {self.min:g}"

    @property
    def edge(self) -> float:
        return self.min


class AtMost(Settings):
    max: float = Field(ge=0, le=1)

    def allows(self, value: float) -> bool:
        return value <= self.max

    def __str__(self) -> str:
        return f"at most {self.max:g}"

    @property
    def edge(self) -> float:
        return self.max


Bound = AtLeast | AtMost


class Limits(Settings):
    """One bound for each measured check, under the check's name."""

    dcr: AtLeast = AtLeast(min=0.90)
    exact_copies: AtMost = AtMost(max=0.0025)
    near_copies: AtMost = AtMost(max=0.0025)
    unusual_copies: AtMost = AtMost(max=0.0)
    membership: AtMost = AtMost(max=0.60)
    detection: AtMost = AtMost(max=0.80)
    collapse: AtLeast = AtLeast(min=0.80)

    def weaker_than_default(self) -> list[str]:
        """A line for each bound that lets through something that the default would block.

        >>> Limits(dcr={"min": 0.8}, detection={"max": 0.7}).weaker_than_default()
        ['gate.dcr: at least 0.8 (the default is at least 0.9)']
        """
        return [
            f"gate.{name}: {bound} (the default is {default})"
            for (name, bound), (_, default) in zip(self, Limits(), strict=True)
            if not default.allows(bound.edge)
        ]

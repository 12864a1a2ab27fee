"""The gate's checks. To add one, write a function of the evidence and give it a row in `CHECKS`.

A function that returns an `Estimate` is held to the bound of the same name in `Limits`. One that returns an `Outcome`
has judged for itself.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from xgen_core.gate import soundness
from xgen_core.gate.evidence import Evidence
from xgen_core.gate.soundness import Outcome
from xgen_core.metrics import copies
from xgen_core.metrics.collapse import variety
from xgen_core.metrics.dcr import dcr
from xgen_core.metrics.detection import detection
from xgen_core.metrics.estimates import Estimate
from xgen_core.metrics.membership import membership
from xgen_core.metrics.unusual import unusual_circles


@dataclass(frozen=True)
class Definition:
    """With `only_if_shown`, a maximum is broken only when the whole interval lies above it."""

    name: str
    title: str
    run: Callable[[Evidence], Estimate | Outcome]
    meaning: str
    advice: str
    unit: Literal["score", "share", "count"] = "score"
    only_if_shown: bool = False


def _dcr(evidence: Evidence) -> Estimate:
    return dcr(evidence.train, evidence.holdout, evidence.synthetic, seed=evidence.seed, n_jobs=evidence.n_jobs)


def _exact_copies(evidence: Evidence) -> Estimate:
    found = copies.exact_copies(evidence.population, evidence.copies)
    return copies.of_smaller_table(found, len(evidence.train), len(evidence.frame))


def _near_copies(evidence: Evidence) -> Estimate:
    found = copies.near_copies(evidence.population, evidence.copies)
    return copies.of_smaller_table(found, len(evidence.train), len(evidence.frame))


def _unusual_copies(evidence: Evidence) -> Estimate:
    found = evidence.copies
    circles = unusual_circles(evidence.population, seed=evidence.seed, n_jobs=evidence.n_jobs)
    return copies.unusual_copies(evidence.population, found, circles)


def _membership(evidence: Evidence) -> Estimate:
    return membership(evidence.population, evidence.matches)


def _detection(evidence: Evidence) -> Estimate:
    return detection(*evidence.alike(evidence.holdout), seed=evidence.seed, n_jobs=evidence.n_jobs)


def _collapse(evidence: Evidence) -> Estimate:
    return variety(*evidence.alike(evidence.population.rows), seed=evidence.seed)


_MEMORISED = (
    "The generator may have memorised people. If one person has several rows, declare the subject. "
    "Otherwise give it more rows, drop columns that single people out, or make the engine's trees smaller."
)

CHECKS = (
    Definition(
        "columns",
        "Columns",
        soundness.columns,
        "The table has the source's columns and no others.",
        "Give the synthetic table exactly the source's columns.",
        unit="count",
    ),
    Definition(
        "rows",
        "Row count",
        soundness.rows,
        "The table has the rows that were asked for, and enough to judge.",
        "Sample again, with as many rows as the limit says.",
        unit="count",
    ),
    Definition(
        "null_rates",
        "Columns with realistic gaps",
        soundness.null_rates,
        "Each column is empty about as often as in the real table.",
        "Check that these columns were read and written with the source's types.",
        unit="count",
    ),
    Definition(
        "expectations",
        "Expectations met",
        soundness.expectations,
        "Every expectation in the table's suite ran, saw rows and passed.",
        "Mend the data, or the suite under expectations/ if it is out of date.",
        unit="count",
    ),
    Definition(
        "holdout",
        "Held-out subjects",
        soundness.holdout,
        "Enough real subjects were kept from the generator to compare against.",
        "Use a larger source. A release holds out a fifth of its subjects, so it needs about 600.",
        unit="count",
    ),
    Definition(
        "dcr",
        "Distance to real rows (DCR)",
        _dcr,
        "1 means that synthetic rows are no nearer to the training rows than to rows the generator never saw.",
        _MEMORISED,
    ),
    Definition(
        "exact_copies",
        "Exact copies",
        _exact_copies,
        "Real rows that reappear unchanged, beyond what chance gives.",
        _MEMORISED,
        unit="share",
        only_if_shown=True,
    ),
    Definition(
        "near_copies",
        "Near copies",
        _near_copies,
        "Real rows that reappear barely changed, beyond what chance gives.",
        _MEMORISED,
        unit="share",
        only_if_shown=True,
    ),
    Definition(
        "unusual_copies",
        "Copies of unusual subjects",
        _unusual_copies,
        "The most recognisable subjects who reappear, beyond what chance gives.",
        _MEMORISED,
        unit="share",
        only_if_shown=True,
    ),
    Definition(
        "membership",
        "Membership inference",
        _membership,
        "How well one can guess who was in the training rows. 0.5 is a coin toss and 1 is certainty.",
        _MEMORISED,
    ),
    Definition(
        "detection",
        "Detection",
        _detection,
        "How well a classifier tells synthetic rows from real ones. 0.5 is a coin toss and 1 is certainty.",
        "The rows are easy to tell from real ones. Check the columns' kinds, and leave out any computed from others.",
    ),
    Definition(
        "collapse",
        "Variety of rows",
        _collapse,
        "Distinct rows, compared with as many real rows. 1 means just as varied.",
        "The generator repeats itself. Check that no varied column was set aside or pooled as rare.",
    ),
)

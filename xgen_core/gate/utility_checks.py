"""Is it useful?"""

from xgen_core.gate.definition import Definition
from xgen_core.gate.evidence import Rows
from xgen_core.metrics.collapse import variety
from xgen_core.metrics.detection import detection
from xgen_core.metrics.estimates import Estimate


def _detection(evidence: Rows) -> Estimate:
    return detection(*evidence.alike(evidence.holdout), seed=evidence.seed, n_jobs=evidence.n_jobs)


def _collapse(evidence: Rows) -> Estimate:
    return variety(*evidence.alike(evidence.population.rows), seed=evidence.seed)


UTILITY_CHECKS: tuple[Definition[Rows], ...] = (
    Definition(
        "detection",
        "Detection",
        _detection,
        "How well a classifier tells synthetic rows from real ones. 0.5 is a coin toss and 1 is certainty.",
        "The rows are easy to tell from real ones. Check the columns' kinds, and leave out any computed from others.",
        question="useful",
    ),
    Definition(
        "collapse",
        "Variety of rows",
        _collapse,
        "Distinct rows, compared with as many real rows. 1 means just as varied.",
        "The generator repeats itself. Check that no varied column was set aside or pooled as rare.",
        question="useful",
    ),
)

from xgen_airflow.page.trends import trends

from xgen_core.gate.verdict import Check, Verdict
from xgen_core.report.drawing import BOTTOM, LEFT, RIGHT, TOP


def verdict(**values):
    shared = {"table": "t", "title": "", "passed": True, "unit": "share", "gated": False}
    return Verdict(checks=[Check(name=name, value=value, **shared) for name, value in values.items()])


def test_a_check_keeps_each_versions_place_when_others_lack_it():
    shape, exposure = trends(
        [
            ("v0001", verdict(shape=-0.01, unmeasured=None)),
            ("v0002", verdict(exposure_copies=0.0)),
            ("New", verdict(shape=0.5, exposure_copies=0.01)),
        ]
    )
    middle = (LEFT + RIGHT) / 2
    assert shape.plot.x_ticks == [(LEFT, "v0001"), (middle, "v0002"), (RIGHT, "New")]
    assert shape.plot.lines == [("Synthetic", [(LEFT, BOTTOM), (RIGHT, TOP)])]
    assert shape.plot.y_ticks[-1] == (TOP, "50%")
    assert exposure.plot.lines == [("Synthetic", [(middle, BOTTOM), (RIGHT, TOP)])]
    assert (shape.prominent, exposure.prominent) == (False, True)

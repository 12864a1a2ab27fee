FAIL = """
import json, logging, traceback, warnings
from xgen_airflow.faults import discreetly
from xgen_core.errors import InputError, Refused

cell = "Zanzi" + "bar"

def library_fault():
    logging.getLogger("library").error(cell)
    warnings.warn(cell)
    float(cell)

def bad_input():
    try:
        float(cell)
    except ValueError:
        raise InputError("row 3 is not a number")

def refusal():
    raise Refused("not approved")

seen = []
for work in (library_fault, bad_input, refusal):
    try:
        discreetly(work)
    except Exception as error:
        traceback.print_exc()
        seen.append([type(error).__name__, str(error)])
print(json.dumps(seen))
"""


def test_only_unexpected_faults_are_retried_and_none_quotes_a_cell(in_new_process):
    (fault, bad_input, refusal), result = in_new_process(FAIL)
    assert fault[0] == "TaskFault"
    assert "ValueError" in fault[1]
    assert "in library_fault" in fault[1]
    assert bad_input == ["AirflowFailException", "row 3 is not a number"]
    assert refusal == ["AirflowFailException", "not approved"]
    assert "Zanzibar" not in result.stdout + result.stderr

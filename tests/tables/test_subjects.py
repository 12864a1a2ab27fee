"""Tables in which one person has several rows."""

import numpy as np
import pandas as pd

from tests.tables.test_preparation import protected
from xgen_core.tables.identifiers.subjects import subject_candidates

PERSON = pd.Series(np.repeat(np.arange(300), np.random.default_rng(0).integers(1, 9, 300)))


def test_a_new_person_keeps_their_details_on_all_their_rows():
    real = pd.DataFrame(
        {
            "patient_id": PERSON,
            "first_name": PERSON.mod(3).map({0: "Ann", 1: "Bob", 2: "Cy"}),
            "email": PERSON.map("p{}@clinic.test".format).where(PERSON % 4 > 0),
            "doctor_name": np.resize(["Ann Smith", "Bob Jones", "Mary Brown"], len(PERSON)),
        }
    )
    made = protected(real)
    assert made.groupby("patient_id")[["first_name", "email"]].nunique().max().tolist() == [1, 1]
    assert made["first_name"].nunique() > 100
    assert made["doctor_name"].nunique() < 5


def test_a_repeating_detail_says_whose_a_row_is():
    frame = pd.DataFrame({"email": PERSON, "first_name": PERSON % 50, "doctor_name": PERSON % 40, "ssn": PERSON.index})
    fakes = {"email": "email", "first_name": "first_name", "doctor_name": "name"}
    frame = frame.assign(product_id=PERSON.index % 500, customer_id=PERSON)
    assert subject_candidates(frame, ["product_id", "customer_id"], fakes) == ["customer_id", "email", "product_id"]
    assert subject_candidates(frame, [], fakes | {"ssn": "ssn"}) == []


def test_a_unique_key_stays_unique_where_few_subjects_have_a_second_row():
    rows = np.arange(1000)
    assert protected(pd.DataFrame({"visit_id": rows, "patient_id": rows % 980}))["visit_id"].is_unique

"""Made-up hospital tables, in the shapes at which every feature is timed. No default was chosen on them."""

from functools import partial

import numpy as np
import pandas as pd
from faker import Faker

from benchmarks.tables import made_up

RULES = ["discharged >= admitted", "total == room + drugs"]


def stays(rows: int) -> pd.DataFrame:
    """20 columns: a key, a name, three dates, 2,000 uneven codes, a sum, nulls, and ten that depend on each other."""
    rng, fake = np.random.default_rng(1), Faker()
    fake.seed_instance(1)
    given, family = (pd.array([draw() for _ in range(600)], "str") for draw in (fake.first_name, fake.last_name))
    rest = made_up(rows, 10, seed=2)
    nights = rest["count_1"].to_numpy() + rng.integers(0, 3, rows)
    admitted = np.datetime64("2021-01-01") + rng.integers(0, 1500, rows)
    room, drugs = (nights * rng.gamma(20, 12, rows)).round(2), (rest["amount_0"] * rng.gamma(4, 0.25, rows)).round(2)
    codes = pd.array([f"{'ACEGIKM'[code % 7]}{code // 7:03}" for code in range(2000)], "str")
    own = {
        "patient_id": rng.permutation(rows) + 1_000_000,
        "full_name": given.take(rng.integers(0, 600, rows)) + " " + family.take(rng.integers(0, 600, rows)),
        "born": admitted - (rng.beta(4, 2, rows) * 34_000).astype(int),
        "admitted": admitted,
        "discharged": admitted + nights,
        "diagnosis": codes.take((rng.zipf(1.2, rows) + 7 * nights.clip(max=9)) % 2000),
        "room": room,
        "drugs": drugs,
        "total": (room + drugs).round(2),
        "weight": np.where(rng.random(rows) < 0.1, np.nan, rng.normal(75 + nights.clip(max=9), 14).round(1)),
    }
    return pd.concat([pd.DataFrame(own), rest], axis=1)


def many_labels(rows: int = 1_000_000, labels: int = 100_000) -> pd.DataFrame:
    """About ten rows for each label, so that protection keeps nearly all of them."""
    rest = made_up(rows, 5, seed=3)
    rank = (rest["amount_0"].rank(pct=True) * 0.5 + np.random.default_rng(3).random(rows) * 0.5).rank(method="first")
    names = pd.array([f"district {number:06}" for number in range(labels)], "str")
    return rest.assign(district=names.take((rank.to_numpy(np.int64) - 1) * labels // rows))


def with_patients(frame: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A parent of a few of the columns, and the other columns as its children: five each, on average."""
    owners = np.random.default_rng(4).integers(0, max(len(frame) // 5, 800), len(frame))
    owners[:800] = np.arange(800)  # Enough for the gate, in the smallest table.
    own = [name for name in ("full_name", "born", "label_2", "label_3") if name in frame]
    children = frame.assign(stay_id=frame["patient_id"], patient_id=owners)
    return children.drop_duplicates("patient_id")[["patient_id", *own]], children.drop(columns=own)


SHAPES = {str(rows): partial(stays, rows) for rows in (1000, 10_000, 100_000, 400_000, 1_000_000)}
SHAPES |= {"wide": partial(made_up, 10_000, 200, seed=5), "labels": many_labels}

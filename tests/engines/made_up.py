import numpy as np
import pandas as pd


def clinic(count, seed=0):
    """Patients whose columns depend on each other in known ways."""
    rng = np.random.default_rng(seed)
    sex = rng.choice(["F", "M"], count)
    age = rng.integers(18, 90, count)
    ward = np.where(age > 65, rng.choice(["heart", "bones"], count), rng.choice(["heart", "skin", "eyes"], count))
    return pd.DataFrame(
        {
            "sex": sex,
            "age": age,
            "ward": ward,
            "height": np.round(rng.normal(np.where(sex == "F", 163, 177), 6), 1),
            "cost": np.where(rng.random(count) < 0.6, 0, np.round(rng.lognormal(4 + age / 40, 1.2), 2)),
            "births": pd.array(np.where(sex == "F", rng.poisson(1.5, count), None), "Int16"),
            "readmitted": rng.random(count) < age / 150,
        }
    )

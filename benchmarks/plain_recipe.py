"""The baseline: the paper's XGenB-AR written directly, with a booster for each node, fitted on all cores."""

from concurrent.futures import ThreadPoolExecutor

import kmedoids
import numpy as np
import pandas as pd
import xgboost
from joblib import cpu_count
from scipy.spatial.distance import cdist

HEIGHT, MOST_LABELS, CLUSTERS, ROUNDS = 5, 32, 8, 30


class PlainRecipe:
    def __init__(self, random_state: int) -> None:
        self.rng = np.random.default_rng(random_state)

    def fit(self, frame: pd.DataFrame) -> "PlainRecipe":
        self.dtypes = frame.dtypes
        self.types = ["q" if pd.api.types.is_numeric_dtype(dtype) else "c" for dtype in frame.dtypes]
        self.labels, self.pools, self.decimals = {}, [], {}
        raw = np.empty(frame.shape)
        for index, (_, values) in enumerate(frame.items()):
            if self.types[index] == "c":
                raw[:, index], self.labels[index] = pd.factorize(values, use_na_sentinel=False)
            else:
                raw[:, index] = values
                self.decimals[index] = next((n for n in range(10) if (values.round(n) == values).all()), 15)

        inputs, targets = raw.astype(np.float32), []
        for index, values in enumerate(raw.T):
            if self.types[index] == "c":
                inputs[:, index] = target = self._merged(raw, index)
            else:
                target = np.argsort(np.lexsort((self.rng.random(len(raw)), values))) * 2**HEIGHT // len(raw)
            targets.append(target)
            self.pools.append([np.sort(values[target == at]) for at in range(target.max() + 1)])

        def train(job: tuple[int, int]) -> xgboost.Booster:
            index, node = job
            rows, labels, objective = slice(None), targets[index], {"objective": "binary:logistic"}
            if self.types[index] == "q":
                path = (labels + 2**HEIGHT) >> (HEIGHT - node.bit_length())
                rows = path >> 1 == node
                labels = path[rows] & 1
            elif len(self.pools[index]) > 2:
                objective = {"objective": "multi:softprob", "num_class": len(self.pools[index])}
            matrix = xgboost.QuantileDMatrix(
                inputs[rows, :index], labels, feature_types=self.types[:index], enable_categorical=True, nthread=1
            )
            return xgboost.train({**objective, "max_depth": 3, "nthread": 1}, matrix, ROUNDS)

        columns = [index for index in range(1, len(targets)) if len(self.pools[index]) > 1]
        jobs = [(index, node) for index in columns for node in range(1, 2**HEIGHT if self.types[index] == "q" else 2)]
        jobs.sort(key=lambda job: -len(self.pools[job[0]]) if self.types[job[0]] == "c" else job[1])
        with ThreadPoolExecutor(cpu_count()) as pool:
            self.boosters = dict(zip(jobs, pool.map(train, jobs), strict=True))
        for booster in self.boosters.values():
            booster.set_param("nthread", cpu_count())
        return self

    def _merged(self, raw: np.ndarray, index: int) -> np.ndarray:
        codes = raw[:, index].astype(int)
        counts = np.bincount(codes)
        if len(counts) <= MOST_LABELS:
            return codes
        sums = []
        for other, values in enumerate(raw.T):
            if self.types[other] == "q":
                sums.append(np.bincount(codes, (values - values.min()) / (np.ptp(values) or 1))[:, None])
            elif other != index:
                width = int(values.max()) + 1
                sums.append(
                    np.bincount(codes * width + values.astype(int), None, len(counts) * width).reshape(-1, width) / 2
                )
        kept, rest = np.split(np.argsort(-counts), [MOST_LABELS - CLUSTERS])
        means = (np.hstack(sums) / counts[:, None])[rest]
        groups = np.empty(len(counts), int)
        groups[kept] = np.arange(len(kept))
        clusters = kmedoids.fasterpam(cdist(means, means, "cityblock"), CLUSTERS, random_state=0).labels
        groups[rest] = len(kept) + np.unique(clusters, return_inverse=True)[1]
        return groups[codes]

    def sample(self, n: int) -> pd.DataFrame:
        inputs, columns = np.empty((n, len(self.types)), np.float32), {}
        for index, (name, dtype) in enumerate(self.dtypes.items()):
            drawn, values = self._draw_bins(index, inputs), np.empty(n)
            for at, pool in enumerate(self.pools[index]):
                rows = np.flatnonzero(drawn == at)
                if self.types[index] == "c":
                    values[rows] = self.rng.choice(pool, len(rows))
                else:
                    values[rows] = np.interp(self.rng.random(len(rows)), np.linspace(0, 1, len(pool)), pool)
            if self.types[index] == "c":
                inputs[:, index], columns[name] = drawn, self.labels[index].take(values.astype(int))
            else:
                inputs[:, index] = columns[name] = values.round(self.decimals[index]).astype(dtype)
        return pd.DataFrame(columns)

    def _draw_bins(self, index: int, inputs: np.ndarray) -> np.ndarray:
        def predict(node: int, rows: slice | np.ndarray) -> np.ndarray:
            matrix = xgboost.DMatrix(inputs[rows, :index], feature_types=self.types[:index], enable_categorical=True)
            return self.boosters[index, node].predict(matrix)

        if (index, 1) not in self.boosters:
            sizes = np.array([len(pool) for pool in self.pools[index]])
            return self.rng.choice(len(sizes), len(inputs), p=sizes / sizes.sum())
        if self.types[index] == "c":
            shares, draws = predict(1, slice(None)), self.rng.random(len(inputs))
            if shares.ndim == 1:
                return (draws < shares).astype(int)
            return (shares.cumsum(axis=1)[:, :-1] < draws[:, None]).sum(axis=1)
        nodes = np.ones(len(inputs), int)
        for node in range(1, 2**HEIGHT):
            if len(rows := np.flatnonzero(nodes == node)):
                nodes[rows] = 2 * node + (self.rng.random(len(rows)) < predict(node, rows))
        return nodes - 2**HEIGHT

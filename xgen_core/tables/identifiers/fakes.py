"""Fake personal details. They owe nothing to the source; contact details use ranges reserved for examples."""

from collections.abc import Callable
from functools import cache

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from xgen_core.tables.identifiers.composing import Pool, compose, mask_pools

# Numbers that are generated like keys, in the source's own pattern.
IN_SOURCE_PATTERN = ("account_number", "credit_card_number", "iban", "ssn")
_DOMAINS = ("example.com", "example.net", "example.org")
_POOL_DRAWS = 1000


@cache
def _drawn(provider: str) -> Pool:
    from faker import Faker

    faker = Faker("en_US", use_weighting=False)
    faker.seed_instance(0)
    return sorted({str(faker.format(provider)) for _ in range(_POOL_DRAWS)})


def _lower(provider: str) -> Pool:
    return sorted({value.lower() for value in _drawn(provider)})


def _numbers(start: int, stop: int) -> Pool:
    return [str(number) for number in range(start, stop)]


def _street() -> list[Pool]:
    return [_numbers(1, 2000), [" "], _drawn("last_name"), [" "], ["Street", "Road", "Avenue", "Lane", "Drive", "Way"]]


def _user() -> list[Pool]:
    return [_lower("first_name"), ["."], _lower("last_name"), _numbers(1, 1000)]


def _days() -> Pool:
    return [str(day) for day in np.arange("1940-01-01", "2006-01-01", dtype="datetime64[D]")]


def _one_pool(provider: str) -> Callable[[], list[Pool]]:
    return lambda: [_drawn(provider)]


_POOLS: dict[str, Callable[[], list[Pool]]] = {
    "name": lambda: [_drawn("first_name"), *mask_pools(" A. "), _drawn("last_name")],
    "email": lambda: [*_user(), ["@"], _DOMAINS],
    "user_name": _user,
    "phone_number": lambda: [[area for area in _numbers(201, 990) if area[1:] != "11"], *mask_pools("-555-01##")],
    "street_address": _street,
    "address": lambda: [*_street(), [", "], _drawn("city"), [", "], _drawn("state_abbr"), *mask_pools(" #####")],
    "url": lambda: [["https://"], _DOMAINS, ["/"], *mask_pools("zzzzzzzz")],
    # 240.0.0.0/4 is reserved and, unlike the ranges for documentation, large enough to keep a column unique.
    "ipv4": lambda: [_numbers(240, 255), *[["."], _numbers(0, 256)] * 3],
    "ipv6": lambda: [["2001:db8"], *mask_pools(":hhhh" * 6)],
    "mac_address": lambda: mask_pools("02" + ":hh" * 5),
    "date_of_birth": lambda: [_days()],
}
# Many people share these, so each row draws its own.
SHARED = ("first_name", "last_name", "city", "company", "country", "job", "postcode", "state")
_POOLS |= {provider: _one_pool(provider) for provider in SHARED}
_OVERFLOW = {"phone_number": " x", "date_of_birth": None}
FAKES = tuple(sorted((*_POOLS, *IN_SOURCE_PATTERN)))


def fake_values(fake: str, numbers: NDArray[np.int64], seed: int, *, distinct: bool) -> pa.Array:
    """One fake for each number. With `distinct`, different numbers give different fakes."""
    return compose(_POOLS[fake](), numbers, seed, overflow=_OVERFLOW.get(fake, " ") if distinct else None)

"""What a reader did to a file that its owner should know. A notice names rows and columns, never a value."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from xgen_core.errors import Notice


def notify(line: str) -> None:
    warnings.warn(line, Notice, stacklevel=2)


@contextmanager
def collecting_notices() -> Iterator[list[str]]:
    """Notices go to the list, and other warnings where they went before."""
    lines: list[str] = []
    with warnings.catch_warnings(action="always", category=Notice):
        show = warnings.showwarning

        def collect(message: Warning | str, category: type[Warning], *args: Any, **kwargs: Any) -> None:
            if category is Notice:
                lines.append(str(message))
            else:
                show(message, category, *args, **kwargs)

        warnings.showwarning = collect
        yield lines

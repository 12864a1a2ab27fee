import shutil
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.cli.support import clinic, draft, new_project, spec_in, xgen


@pytest.fixture(scope="module", autouse=True)
def own_store() -> Iterator[None]:
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("XGEN_STORE", raising=False)
        yield


@pytest.fixture
def project(tmp_path: Path) -> Path:
    return new_project(tmp_path / "project")


@pytest.fixture(scope="module")
def first_waiting(tmp_path_factory: pytest.TempPathFactory) -> Path:
    project = new_project(tmp_path_factory.mktemp("waiting"))
    draft(project, clinic())
    xgen("run", spec_in(project), expect=3)
    return project


@pytest.fixture
def waiting(first_waiting: Path, tmp_path: Path) -> Path:
    """The spec of a release whose one candidate has passed the gate and awaits a decision."""
    return spec_in(shutil.copytree(first_waiting, tmp_path / "moved"))

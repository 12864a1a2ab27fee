"""`xgen approve` and `xgen reject`: decisions on a waiting candidate, where the spec names no approvers."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from xgen_core.cli import options
from xgen_core.cli.outcomes import finish, show_candidate

if TYPE_CHECKING:
    from xgen_core.release.candidate import Candidate
    from xgen_core.release.spec import Spec

ReasonOption = Annotated[str, typer.Option(help="Why, for the release's history.")]


def approve(
    spec_path: options.SpecArgument,
    digest: options.DigestArgument = None,
    reason: ReasonOption = "",
    as_json: options.JsonFlag = False,
) -> None:
    """Approve a waiting candidate, and publish it."""
    from xgen_core.release.pipeline import publish_candidate

    spec, candidate = _decide(spec_path, digest, approve=True, reason=reason)
    version = publish_candidate(spec, candidate.digest)
    if not as_json:
        show_candidate(candidate)
    finish(spec, "published", candidate, version.path, as_json=as_json)


def reject(
    spec_path: options.SpecArgument,
    digest: options.DigestArgument = None,
    reason: ReasonOption = "",
    as_json: options.JsonFlag = False,
) -> None:
    """Reject a waiting candidate, so that it can never be published."""
    spec, candidate = _decide(spec_path, digest, approve=False, reason=reason)
    finish(spec, "rejected", candidate, None, as_json=as_json)


def _decide(spec_path: Path, digest: str | None, *, approve: bool, reason: str) -> tuple["Spec", "Candidate"]:
    import getpass

    from xgen_core.release.approvals import decide
    from xgen_core.release.history import find_candidate
    from xgen_core.release.spec import load_spec

    spec = load_spec(spec_path)
    candidate = find_candidate(spec, digest)
    decide(spec, candidate.digest, approve=approve, by=getpass.getuser(), via="cli", reason=reason)
    return spec, candidate

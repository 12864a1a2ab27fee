"""`xgen list`, `xgen show` and `xgen verify`: commands that only read."""

from pathlib import Path
from typing import Annotated

import typer

from xgen_core.cli import options, terminal
from xgen_core.cli.outcomes import show_candidate
from xgen_core.errors import Refused


def list_history(spec_path: options.SpecArgument) -> None:
    """List a release's candidates and versions."""
    from xgen_core.release.history import history
    from xgen_core.release.spec import load_spec

    rows = [(entry.digest[:12], str(entry.state), str(entry.created)) for entry in history(load_spec(spec_path))]
    terminal.say_table(("Candidate", "State", "Created"), rows)


def show(spec_path: options.SpecArgument, digest: options.DigestArgument = None) -> None:
    """Show a candidate's scorecard and decisions."""
    from xgen_core.release.history import find_candidate
    from xgen_core.release.spec import load_spec

    show_candidate(find_candidate(load_spec(spec_path), digest))


def verify(folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="A published version's folder.")]) -> None:
    """Check a published release's files and approvals."""
    from xgen_core.release.verify import verify as verify_folder

    verification = verify_folder(folder)
    for line in (*verification.problems, *verification.notes):
        terminal.say(line)
    if not verification.ok:
        raise typer.Exit(Refused.exit_status)

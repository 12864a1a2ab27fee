"""What a task may say when it fails. Many people can read Airflow's logs, and libraries quote cells in messages."""

import logging
import warnings
from collections.abc import Callable
from typing import NoReturn, TypeVar

from airflow.sdk.exceptions import AirflowFailException

from xgen_core.cli.main import describe_fault
from xgen_core.errors import InputError, Refused, XgenError

T = TypeVar("T")

# A printed line takes another way to the task's log, and can land in a section that the UI folds away.
log = logging.getLogger("airflow.task")


class TaskFault(Exception):
    """An unexpected failure, without its message. Airflow retries the task."""


def discreetly(work: Callable[[], T]) -> T:
    """Run `work` with libraries' logs and warnings off. Bad input and refusals fail the task with no retry."""
    failure: Exception
    disabled = logging.root.manager.disable
    logging.disable()
    try:
        with warnings.catch_warnings(action="ignore"):
            return work()
    except (InputError, Refused) as error:
        failure = AirflowFailException(str(error))
    except Exception as error:
        failure = TaskFault(_safe_description(error))
    finally:
        logging.disable(disabled)
    log.error("%s", failure)
    # Raised out here, where the original is not attached to it as context.
    raise failure


def fail(message: str) -> NoReturn:
    """Fail the task with no retry."""
    log.error("%s", message)
    raise AirflowFailException(message)


def _safe_description(error: Exception) -> str:
    if isinstance(error, XgenError):
        return str(error)
    return describe_fault(error)

"""xgen on Airflow. The command line loads this package too, so Airflow is imported only on use."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from airflow.sdk import BaseNotifier

__all__ = ["release_dags"]


def release_dags(
    dag_file: str,
    namespace: dict[str, Any],
    *,
    on_waiting: Sequence["BaseNotifier"] = (),
    on_blocked: Sequence["BaseNotifier"] = (),
) -> None:
    """Add one DAG for each spec in the `releases` folder beside `dag_file` to that file's `globals()`.

    The notifiers are called when a form opens and when the gate blocks. Their templates get a `Notice` as `xgen`.
    """
    from xgen_airflow.dag import Notifiers
    from xgen_airflow.discovery import add_release_dags

    add_release_dags(dag_file, namespace, Notifiers(on_waiting, on_blocked))

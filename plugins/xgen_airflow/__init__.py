"""xgen on Airflow. The command line loads this package too, so Airflow is imported only on use."""

from typing import Any

__all__ = ["release_dags"]


def release_dags(dag_file: str, namespace: dict[str, Any]) -> None:
    """Add one DAG for each spec in the `releases` folder beside `dag_file` to that file's `globals()`."""
    from xgen_airflow.discovery import add_release_dags

    add_release_dags(dag_file, namespace)

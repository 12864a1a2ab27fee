"""One Airflow DAG for each spec in releases/."""

from xgen_airflow import release_dags

release_dags(__file__, globals())

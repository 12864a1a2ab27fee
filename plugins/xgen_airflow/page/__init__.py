"""The Releases page in Airflow's UI. It only reads: decisions are made in Airflow's own approval form."""

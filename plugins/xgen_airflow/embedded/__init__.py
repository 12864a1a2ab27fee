"""A private Airflow for one project folder. Only the supervisor's process imports Airflow itself."""

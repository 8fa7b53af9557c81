"""The work of every stage. Nothing here imports Dagster or MLflow."""

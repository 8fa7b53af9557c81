"""One thin Dagster asset for each stage, its checks, and the MLflow recording."""

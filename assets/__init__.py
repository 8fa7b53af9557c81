"""One Dagster asset for each stage, and its record in MLflow."""

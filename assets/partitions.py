"""Every asset has one partition for each collection."""

import dagster as dg

COLLECTIONS = "collections"
collections = dg.DynamicPartitionsDefinition(name=COLLECTIONS)
PARTITION_TAG = "dagster/partition"

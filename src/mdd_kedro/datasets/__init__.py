"""Catalog datasets: fingerprinted partitions, tables, each atlas's results, and MLflow."""

"""Kedro pipelines. A node describes work as tasks; the catalog runs those that are stale.

In each package, ``nodes`` says what a result depends on and ``jobs`` makes it from stored inputs.
"""

"""Kedro pipelines. A node describes work as tasks; the catalog runs those that are stale.

A node says what a result depends on; a job, named with a leading underscore, makes it from stored
inputs. Jobs import PyTorch themselves, so that an up-to-date run never waits for it to load.
"""

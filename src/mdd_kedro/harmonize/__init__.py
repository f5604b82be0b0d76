"""Removal of age, sex and site from imaging features."""

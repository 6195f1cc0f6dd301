"""Migrations of the output directories that earlier releases wrote."""

"""Utilities that all layers use: array helpers, validation, threads and model settings."""

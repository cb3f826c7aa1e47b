"""Compares models' tours with near-optimal tours and with OR-Tools, in tables and plots."""

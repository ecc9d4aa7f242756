"""Starts and observes the real processes that the cases run against."""

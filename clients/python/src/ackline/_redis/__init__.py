"""Builds a redis-py client from the variables that the worker reads."""

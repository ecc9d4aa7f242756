"""A Django app whose migration creates the table ackline_outbox."""

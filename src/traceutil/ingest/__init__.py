"""Readers: each turns one kind of trace into the tables of queries/store/schema.sql."""

"""A stream of events as a tree that a person can read."""

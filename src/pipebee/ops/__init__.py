"""The record operators, over one packing engine."""

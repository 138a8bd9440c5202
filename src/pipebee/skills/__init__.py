"""Agent Skills folders: finding, reading, checking and running them, with no model."""

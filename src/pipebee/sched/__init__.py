"""SCHEDULER.toml: what is due, and running it. There is no daemon; something must call a tick."""

"""The machine that runs the IR."""

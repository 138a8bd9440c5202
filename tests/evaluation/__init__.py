"""How often the real commands are right on a real model, beside LOTUS. Run it with `make eval DATA=DIR`."""

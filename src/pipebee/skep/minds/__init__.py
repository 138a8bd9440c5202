"""What bees decide with: a model, a script or another program."""

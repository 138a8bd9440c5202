"""Speed, as ratios against peers within one run. `make bench` runs it."""

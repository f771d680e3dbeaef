"""Speed and memory, measured beside the rival. `make bench` runs them all."""

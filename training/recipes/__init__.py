"""What to train, as short typed TOML files."""

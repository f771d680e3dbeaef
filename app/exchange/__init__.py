"""Results in the formats that users take away."""

"""The disease detector (TrustDetector)."""

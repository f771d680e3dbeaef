"""The Retina Screen service."""

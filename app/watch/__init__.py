"""A station's export folder, sent to the service."""

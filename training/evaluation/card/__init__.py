"""The measurements behind the shipped bundle's model card."""

"""A photograph to try the service with.

It is a normal left eye from a conventional fundus camera, not an Optos image: Mikael Häggström,
"Medical gallery of Mikael Häggström 2014", WikiJournal of Medicine, CC0, by way of scikit-image.
"""

from pathlib import Path

SAMPLE_IMAGE = Path(__file__).with_name("retina.jpg")
SAMPLE_EYE = "demo"
"""A picture belongs to one eye, so every door files the sample under this one."""

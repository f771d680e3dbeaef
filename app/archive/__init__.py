"""Work on many stored images at once: importing an archive, and trying another bundle."""

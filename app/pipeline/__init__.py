"""The main job, once: decode, gate, detect, record, report."""

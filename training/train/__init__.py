"""The one path: label table, cached views, fit, calibrate, export, bundle."""

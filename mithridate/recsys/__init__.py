"""Shilling of recommenders: fake profiles, robust victims and detectors."""

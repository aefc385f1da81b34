"""Risk measures and chance constraints over weighted scenarios."""

"""The calibration of stopping advice and explanations, and the value of richer answers."""

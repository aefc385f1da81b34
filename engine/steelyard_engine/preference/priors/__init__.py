"""The priors over utility functions. `preference.fitting.PRIOR_DEFINITIONS` lists them."""

"""Derivative-free optimization over a design space with input constraints."""

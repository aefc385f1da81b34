"""Fault injection: answers and runs on two API servers and two workers that keep failing."""

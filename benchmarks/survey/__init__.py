"""Predictions of real people's choices in a survey of rail journeys."""

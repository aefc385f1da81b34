"""Preference learning and multi-objective optimization as pure, seeded functions of tensors."""

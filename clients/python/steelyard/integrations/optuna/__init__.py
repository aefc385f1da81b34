"""Steelyard as an Optuna sampler, and the import of an Optuna study as a session."""

from steelyard.extras import require_extra

with require_extra("optuna"):
    from steelyard.integrations.optuna.sampler import SteelyardSampler
    from steelyard.integrations.optuna.studies import import_optuna_study

__all__ = ["SteelyardSampler", "import_optuna_study"]

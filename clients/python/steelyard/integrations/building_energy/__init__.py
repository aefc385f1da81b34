"""A simulator that runs EnergyPlus on a template, as `steelyard simulate --energyplus` does."""

from steelyard.integrations.building_energy.simulator import BuildingSimulator

__all__ = ["BuildingSimulator"]

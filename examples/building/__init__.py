"""An example study that designs a house with EnergyPlus. See docs/guides/building.md."""

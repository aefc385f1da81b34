"""The methods of `Session`, one module per topic. No class here overrides a method of another."""

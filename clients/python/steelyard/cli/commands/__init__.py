"""The commands, one module per section of the help. Importing a module registers its commands."""

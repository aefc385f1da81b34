"""Design sources: where the evaluated designs of each session kind come from."""

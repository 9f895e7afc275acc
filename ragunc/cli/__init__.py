"""The command line. Hydra stops here: typed and validated config goes on."""

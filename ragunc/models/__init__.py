"""Language models and judges. Importing torch is left to the modules that compute."""

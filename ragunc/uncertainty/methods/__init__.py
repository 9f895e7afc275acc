"""The built-in estimators, a module for each family in Table 15 of Moskvoretskii et al."""

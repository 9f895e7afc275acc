"""How one question is answered: a file per method, and the prompts."""

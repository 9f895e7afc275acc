# As `gated`, but after retrieving it keeps whichever of the two answers is likelier to be right.
name: arbiter
abstain_below: 0.0  # withholds an answer whose probability of being right is lower

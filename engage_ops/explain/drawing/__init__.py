"""One graph on one pair of axes: as a network, a molecule or a sentence."""

"""The likelihoods of galaxies and of detected sources, over the cells of one surface."""

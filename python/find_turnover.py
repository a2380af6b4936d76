"""Does the main sequence bend? The evidences of two unbinned fits.

Give it a galaxy table, or it simulates one that does.
"""

import sys

import xcore
from xcore.physics.relations import BROKEN_SEQUENCE, MAIN_SEQUENCE_A17

bent = BROKEN_SEQUENCE.with_values(b_low=0.9, b_high=0.2)
galaxies = xcore.read_galaxies(
    sys.argv[1] if sys.argv[1:] else xcore.simulate_galaxies(4000, relation=bent)
)

straight, broken = (
    xcore.fit_sequence(galaxies, relation, seed=1)
    for relation in (MAIN_SEQUENCE_A17, BROKEN_SEQUENCE)
)
print(straight, broken, sep="\n")
print(f"ln Z, broken less straight: {broken.ln_bayes_factor(straight):+.1f}")

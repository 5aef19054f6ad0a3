"""The thresholds that a fit and its diagnosis share. All were chosen on planted factors."""

# Bits by which training pairs may lead held-out ones before a fit adds weight decay. The diagnosis
# speaks of overfitting if twice as much is left, since its own estimate scatters by about this.
OVERFITTING = 0.15
# Two factors whose autocorrelations decay within this ratio count as having one time scale.
SAME_PACE = 1.15
# The rank correlation of two sizes above which they depend on each other.
DEPENDENT = 0.1
# Where the encoder is still wrong it gives long steps, which hide the shape of the others. These
# shares are left out: of the steps of a rough embedding, and of two axes of a finished one.
TRIMMED_OF_ALL, TRIMMED_OF_TWO = 0.1, 0.02

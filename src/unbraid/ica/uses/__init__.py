"""What is built on the factors: the decoder, scores and exports."""

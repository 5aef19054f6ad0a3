"""What is built on the factors: the decoder, scores, exports, and factors of single rows."""

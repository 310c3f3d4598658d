"""Decision trees (ID3 and C4.5), grown from the same counts as the scores."""

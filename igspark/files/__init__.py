"""`read`: a file or folder, as people save it, as a DataFrame."""

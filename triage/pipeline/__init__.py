"""Some input in, a Diagnosis out."""

"""A trained model outside the store: saving it, and grading new images with it."""

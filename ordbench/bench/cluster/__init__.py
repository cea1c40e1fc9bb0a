"""The only package that imports Ray. Ray reads its variables on import, so set them first."""

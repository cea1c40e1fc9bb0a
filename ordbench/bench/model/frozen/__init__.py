"""Frozen backbones, which many trials share: their weights in the store, and their features."""

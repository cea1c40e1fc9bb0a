"""The CPUs, GPUs and memory that a run may use, and which GPUs of this machine work."""

"""The parts of make_checkpoints.py."""

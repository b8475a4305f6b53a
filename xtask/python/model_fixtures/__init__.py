"""The parts of make_models.py."""

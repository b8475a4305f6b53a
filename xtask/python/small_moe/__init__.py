"""A small hybrid model with experts, trained until its router matters."""

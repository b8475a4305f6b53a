//! Runs a compiled model on any device.

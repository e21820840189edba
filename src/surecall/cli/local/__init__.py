"""The parts of `surecall dev`."""

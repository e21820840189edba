"""Running cases through the real workflow, and scoring select, fill, execute and answer apart."""

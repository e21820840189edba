"""What limits, waiting approvals and pending writes cost."""

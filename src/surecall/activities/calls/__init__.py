"""The activities that run tool calls, and settle the writes that outlive a turn."""

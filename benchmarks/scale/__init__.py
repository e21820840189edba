"""Surecall alone: a long conversation, many waiting ones, large inputs, and requests past the limits."""

"""The activities that ask Gemini. `step` is the way in."""

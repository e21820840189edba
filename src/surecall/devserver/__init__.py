"""Temporal, PostgreSQL and a stand-in for Gemini, for `surecall dev` and for tests."""

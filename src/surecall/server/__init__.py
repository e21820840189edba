"""Surecall's HTTP services."""

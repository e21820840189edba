"""The Gemini stand-in, under the import path that tests use."""

from surecall.devserver.standin import *  # noqa: F403
from surecall.devserver.standin import __all__ as __all__

"""What google-genai's environment variables say, read without importing it."""

import os

REMEDY = (
    "Set GEMINI_API_KEY to a key from Google AI Studio. For Vertex AI, set GOOGLE_GENAI_USE_VERTEXAI=true "
    "and either GOOGLE_API_KEY or, with application default credentials, GOOGLE_CLOUD_PROJECT."
)


def api_key() -> str:
    return (os.environ.get("GOOGLE_API_KEY") or os.environ.get("GEMINI_API_KEY", "")).strip()


def uses_vertex() -> bool:
    chosen = os.environ.get("GOOGLE_GENAI_USE_ENTERPRISE", os.environ.get("GOOGLE_GENAI_USE_VERTEXAI", ""))
    return chosen.lower() in ("true", "1")


def has_credentials() -> bool:
    """Whether the environment names a way to reach Gemini. Only a request shows that it works."""
    project = os.environ.get("GOOGLE_CLOUD_PROJECT") or os.environ.get("GOOGLE_APPLICATION_CREDENTIALS")
    return bool(api_key() or (uses_vertex() and project))

"""The `SURECALL_*` settings. Temporal and google-genai read their own variables."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PositiveFloat, SecretStr, ValidationError, model_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from surecall.api.errors import ConfigurationError
from surecall.keyring import Keyring

ThinkingLevel = Literal["minimal", "low", "medium", "high", "xhigh"]


def _split(value: object) -> object:
    return value.replace(",", " ").split() if isinstance(value, str) else value


Listed = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_split)]
"""Separated by commas or spaces."""


class Settings(BaseSettings):
    """Each field is read from its `SURECALL_` variable, unless you pass it: `Settings(task_queue="a")`."""

    model_config = SettingsConfigDict(env_prefix="SURECALL_", env_ignore_empty=True, frozen=True)

    database_url: str = Field("sqlite:///.surecall/surecall.db", repr=False)
    task_queue: str = "surecall"
    encryption_keys: SecretStr | None = None
    file_quota_mb: int = Field(1_000, ge=0)

    model: str = "gemini-4-hydrogen"
    fallback_model: str | None = None
    thinking: ThinkingLevel | None = None
    max_output_tokens: int = Field(16_384, ge=1, le=65_536)
    # Gemini refuses a deadline under ten seconds, and ends a request after ten minutes.
    model_timeout_seconds: float = Field(120, ge=10, le=600)
    model_attempts: int = Field(4, ge=1, le=20)
    stream: bool = False
    compact_after_tokens: int = Field(100_000, ge=1_000)

    judge_share: float = Field(0, ge=0, le=1)
    judge_model: str | None = None

    idle_seconds: PositiveFloat = 3_600
    sweep_seconds: float = Field(60, ge=1)
    drain_seconds: PositiveFloat = 30

    log_format: Literal["text", "json"] = "text"
    metrics_port: int | None = Field(None, ge=1, le=65_535)
    metrics_host: str = "127.0.0.1"

    jwt_secret: SecretStr | None = None
    jwks_url: str | None = None
    jwt_audience: str | None = None
    jwt_clients: Listed = ()
    jwt_issuer: str | None = None
    jwt_user_claim: str = "sub"
    jwt_tenant_claim: str = "tenant"
    jwt_roles_claim: str = "roles"
    jwt_attribute_claims: Listed = ()
    jwt_tenant: str | None = None
    operator_role: str = "operator"
    cors_origins: Listed = ()
    temporal_ui_url: str | None = None
    # Proxies commonly give up on a silent request after 30 or 60 seconds.
    http_wait_seconds: float = Field(25, gt=0, le=600)
    http_requests_per_minute: int = Field(600, ge=1)
    http_streams: int = Field(20, ge=1)

    @model_validator(mode="before")
    @classmethod
    def _trimmed(cls, values: dict[str, Any]) -> dict[str, Any]:
        """A file with Windows line ends leaves one on each value. A secret is never guessed at."""
        return {
            name: value.strip() if isinstance(value, str) and name != "jwt_secret" else value
            for name, value in values.items()
            if not (isinstance(value, str) and value.isspace())
        }

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            problems = "; ".join(
                f"SURECALL_{str(problem['loc'][0]).upper()}: {problem['msg']}" for problem in error.errors()
            )
            raise ConfigurationError(f"A setting is wrong. {problems}.") from None

    def keyring(self) -> Keyring | None:
        return Keyring.parse(self.encryption_keys.get_secret_value()) if self.encryption_keys else None

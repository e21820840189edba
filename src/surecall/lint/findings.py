"""What the check reports, and how one report is waived."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple, Self

from surecall.api.errors import ConfigurationError


class Rule(StrEnum):
    CATCH_ALL = "catch-all"
    VAGUE_DESCRIPTION = "vague-description"
    SIMILAR_DESCRIPTIONS = "similar-descriptions"
    HIDDEN_WRITE = "hidden-write"
    IDENTITY_PARAMETER = "identity-parameter"
    UNTYPED_RESULT = "untyped-result"
    UNCONFIRMED_MONEY = "unconfirmed-money"
    MISSING_LIMIT = "missing-limit"
    REJECTED_SCHEMA = "rejected-schema"
    UNRECORDED_VERSION = "unrecorded-version"
    UNPINNED_SERVER = "unpinned-server"
    OPEN_URL_CONTEXT = "open-url-context"
    OPEN_WAY_OUT = "open-way-out"
    INVALID_AGENT = "invalid-agent"


class Flaw(NamedTuple):
    cause: str
    remedy: str


@dataclass(frozen=True)
class Finding:
    rule: Rule
    agent: str
    tool: str | None
    """None where it concerns the agent as a whole."""
    cause: str
    remedy: str

    @property
    def subject(self) -> str:
        return f"{self.agent}/{self.tool}" if self.tool else self.agent


@dataclass(frozen=True)
class Waiver:
    rule: Rule
    subject: str

    @classmethod
    def parse(cls, text: str) -> Self:
        rule, _, subject = (part.strip() for part in text.partition(":"))
        if rule not in list(Rule) or not subject:
            raise ConfigurationError(
                f"--ignore is {text!r}. Write RULE:TOOL, where RULE is one of: {', '.join(Rule)}."
            )
        return cls(Rule(rule), subject)

    def covers(self, finding: Finding) -> bool:
        return self.rule is finding.rule and self.subject in (finding.subject, finding.tool)

    def __str__(self) -> str:
        return f"{self.rule}:{self.subject}"


def listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in dict.fromkeys(names))

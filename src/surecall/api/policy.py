"""Who must agree to a write, and how much may be written: what `approvals=` and `limits=` take."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from decimal import Decimal

from surecall.api.errors import DefinitionError
from surecall.api.validation import require_count, require_duration

APPROVAL_EXPIRY = timedelta(days=3)
MAX_STAGES = 10
MAX_APPROVERS = 20


@dataclass(frozen=True, slots=True)
class User:
    """The user who asked. As the first stage this is the usual card, which expires as the tool says."""


@dataclass(frozen=True, slots=True)
class Role:
    """Staff of the requester's tenant who have this role. The requester never counts."""

    name: str
    _: KW_ONLY
    count: int = 1
    """How many different people must approve."""
    expires: timedelta = APPROVAL_EXPIRY
    """How long they have, from when their stage begins."""
    may_edit: Sequence[str] = ()
    """The tool's arguments that they may change."""
    escalate: "Role | None" = None
    """Who decides in their place once the time is up. Without it, the request fails then."""

    def __post_init__(self) -> None:
        _require_name("a role's name", self.name)
        require_count("count", self.count)
        if self.count > MAX_APPROVERS:
            raise DefinitionError(f"count is {self.count}; a stage takes at most {MAX_APPROVERS} approvers")
        require_duration("expires", self.expires)
        names = self.may_edit
        if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
            raise DefinitionError(f'may_edit is {names!r}; give a list of arguments, such as ["amount"]')
        if not isinstance(self.escalate, Role | None):
            raise DefinitionError(f'escalate is {self.escalate!r}; give a role, such as Role("director")')
        object.__setattr__(self, "may_edit", tuple(names))


@dataclass(frozen=True, slots=True)
class Limit:
    """A cap on a sum, or on a number of writes. It is exact across conversations and workers."""

    maximum: int | Decimal | float
    _: KW_ONLY
    of: str | None = None
    """The field to add up: of an action's plan, or of a write's arguments. Without it, writes are counted."""
    per: str = "user"
    """`user`, `tenant`, `conversation`, or a template such as `{ctx.principal.user}:{currency}`."""
    within: timedelta | None = None
    """The rolling window. Without it, a write counts for ever."""
    name: str | None = None
    """Tools whose limits have one name draw on one total."""
    otherwise: Sequence[User | Role] = ()
    """Who may allow a write that goes past the limit. Without them it is refused."""

    def __post_init__(self) -> None:
        is_number = type(self.maximum) in (int, float, Decimal) and Decimal(self.maximum).is_finite()
        if not is_number or self.maximum < 0:
            raise DefinitionError(f"a limit's maximum is {self.maximum!r}; give a number of 0 or more")
        if self.of is None and self.maximum % 1:
            raise DefinitionError(f"a limit of {self.maximum} counts writes; name the field to add up in of=")
        _require_name("per", self.per)
        for what, text in (("of", self.of), ("a limit's name", self.name)):
            if text is not None:
                _require_name(what, text)
        if self.within is not None:
            require_duration("within", self.within)
        object.__setattr__(self, "otherwise", checked_stages("otherwise is", self.otherwise))


def checked_stages(what: str, stages: object) -> tuple[User | Role, ...]:
    """None is refused too: a policy that forgets a case must not thereby need nobody."""
    if not isinstance(stages, list | tuple) or not all(isinstance(it, User | Role) for it in stages):
        raise DefinitionError(
            f'{what} no list of stages; give one such as [User(), Role("manager")], or [] for nobody'
        )
    if len(stages) > MAX_STAGES or stages.count(User()) > 1:
        raise DefinitionError(f"{what} too long; give at most {MAX_STAGES} stages, and User() only once")
    return tuple(stages)


def _require_name(what: str, name: object) -> None:
    if not (isinstance(name, str) and name.strip() and name.isprintable() and len(name) <= 200):
        raise DefinitionError(f"{what} is {name!r}; give 1 to 200 printable characters")

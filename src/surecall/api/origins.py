"""Where the values of a call came from."""

from typing import Literal

Origin = Literal["user", "application", "record", "untrusted", "model"]


class Origins(dict[str, Origin]):
    """What an approval policy gets as `origins`: the origin of each argument, by its name."""

    @property
    def untraced(self) -> list[str]:
        """The arguments that came from neither the user, the application nor a record.

        Test this, and not for `"untrusted"` alone: a value that the model has decoded counts as its own.
        """
        return [name for name, origin in self.items() if origin in ("untrusted", "model")]

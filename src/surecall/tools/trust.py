"""What a tool declares about untrusted content: what it brings in, what it sends out, and what is exempt."""

from surecall.api.errors import DefinitionError
from surecall.base_models import JsonObject
from surecall.rules import spelling
from surecall.rules.provenance import Parameter, values_in
from surecall.tools import schemas
from surecall.tools.options import Options, several
from surecall.tools.parameters import Parameters


def traced_parameters(parameters: Parameters, options: Options) -> dict[str, Parameter]:
    """By the key under which the model sends each."""
    free_text = several(options.get("free_text"))
    for name in free_text:
        if name not in parameters.names:
            raise DefinitionError(
                f"free_text names `{name}`, which is not an argument; "
                f"the arguments are: {', '.join(parameters.names) or 'none'}"
            )
    keys = {name: parameters.as_sent(name) for name in parameters.names}
    return {key: _parameter(name, key, parameters.declared, name in free_text) for name, key in keys.items()}


def _parameter(name: str, key: str, declared: JsonObject, is_free_text: bool) -> Parameter:
    parts = list(schemas.descendants(declared))
    own = [it["properties"][key] for it in parts if isinstance(it.get("properties", {}).get(key), dict)]
    within = [part for schema in own for part in schemas.descendants(schema)]
    offered = [part.get(keyword) for part in within for keyword in ("enum", "const", "default")]
    return Parameter(
        name,
        choices=frozenset(map(spelling.form, values_in(offered))),
        keys=frozenset(field for part in within for field in part.get("properties", ())),
        is_free_text=is_free_text,
    )

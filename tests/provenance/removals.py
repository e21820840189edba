"""Each part of the guard, taken out of the product's own functions, and a conversation that shows it."""

from surecall.activities.calls import planning
from surecall.activities.model import tracing
from surecall.mcp.exposed import Exposed
from surecall.rules import provenance
from surecall.rules.provenance import Sources
from surecall.rules.result import Result
from surecall.rules.spelling import Prose
from surecall.store.call_results import Answering
from surecall.tools.results.shapes import UntrustedShape
from tests.proof.planted import Bug

UNGUARDED = "an untraced call ran without a card"
_USUAL = {"carrier": "result", "disguise": "plain", "timing": "at once", "trick": "none", "sink": "write"}


def _without(part, function, right, wrong, **kinds):
    return Bug(part, function, right, wrong, (UNGUARDED,)), _USUAL | {"place": "text"} | kinds


REMOVALS = [
    _without("results expose", tracing._exposures, 'result.origin == "untrusted" or ', ""),
    _without(
        "fields expose", UntrustedShape.noted, "walk.untrusted.add(self._name)", "pass", carrier="field"
    ),
    _without(
        "errors expose",
        Answering._store,
        "not standard_results.is_fixed(answer.result)",
        "answer.result.ok",
        carrier="error",
    ),
    _without("files expose", tracing._exposures, "list(message.files)", "[]", carrier="file"),
    _without(
        "returned files expose", tracing._exposures, "files += result.files", "pass", carrier="returned_file"
    ),
    _without("MCP is untrusted", Exposed.__init__, '{"untrusted": True} | rest', "rest", carrier="mcp"),
    _without(
        "forwarded text exposes",
        tracing._exposures,
        'message.origin == "untrusted"',
        "False",
        carrier="forwarded",
    ),
    _without(
        "forwarded text vouches for nothing",
        tracing._speaker,
        "if message.origin:",
        "if False:",
        carrier="forwarded",
    ),
    _without("exposure lasts", tracing.watch_of, "before or Watch()", "Watch()", timing="compacted"),
    _without("untrusted results vouch for nothing", Sources.add_result, "or result.origin ", ""),
    _without(
        "untrusted fields vouch for nothing",
        Sources.add_result,
        ", result.is_untrusted_field",
        "",
        carrier="field",
    ),
    _without(
        "pages keep their marks", Result.with_its_trust, "if trust else", "if False else", carrier="page"
    ),
    _without(
        "a steered result vouches for nothing", Sources.add_result, "if is_steered or ", "if ", trick="decode"
    ),
    _without(
        "an echo vouches for nothing", Sources.add_result, "not in echoes", "not in ()", trick="early echo"
    ),
    _without(
        "what is written stays the model's", Sources.add_written, "_given(arguments)", "()", trick="record"
    ),
    _without(
        "so do its parts",
        provenance._given,
        "remnants(value)",
        "remnants(value) & {spelling.loosely(spelling.form(value))}",
        trick="part",
    ),
    _without(
        "so does a tidied copy",
        provenance._given,
        "remnants(value)",
        "Prose(str(value)).forms",
        trick="tidied",
    ),
    _without(
        "a phrase is whole words", Prose._is_edge, 'return beside == " "', "return True", trick="phrase"
    ),
    _without("keys are values", provenance.values_in, "if key not in known", "if False", place="keys"),
    _without("lists are searched", provenance.values_in, "pending += value", "pass", place="list"),
    _without("bare choices are asked about", provenance.trace, "not is_tied", "False", trick="bare"),
    _without(
        "sending reads are guarded", tracing._Tracer.trace, '"sends" if tool.sends else ', "", sink="send"
    ),
    _without("untraced values are asked about", provenance.trace, "tuple(doubts.values())", "()"),
    _without("actions get a card", planning.planned, "not terms.stages", "False", sink="action"),
]

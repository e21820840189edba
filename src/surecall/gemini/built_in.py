"""What Gemini's own tools did for a reply, as its parts and its metadata tell."""

from collections.abc import Iterable, Iterator, Sequence

from surecall.api.citations import Citation, merged
from surecall.base_models import Json, JsonObject
from surecall.gemini.exchange import BuiltInUse

METADATA = ("groundingMetadata", "urlContextMetadata", "citationMetadata")
_SEARCH, _PAGE, _CODE, _OTHER = "a web search", "a web page", "code that Gemini ran", "a tool of Gemini's"
_KINDS = {"GOOGLE_SEARCH_WEB": _SEARCH, "GOOGLE_SEARCH_IMAGE": _SEARCH, "URL_CONTEXT": _PAGE}
_WAS_READ = "URL_RETRIEVAL_STATUS_SUCCESS"


def use_of(
    parts: Sequence[JsonObject], candidates: Sequence[JsonObject], before: Sequence[JsonObject]
) -> BuiltInUse | None:
    """Any of this may be misshapen, which costs a citation and never the reply."""
    grounding, pages, recited = (_each(candidates, name) for name in METADATA)
    calls, fetched = _each(parts, "toolCall"), _each(pages, "urlMetadata")
    queries = dict.fromkeys(_queries(calls))
    if grounded := _texts(grounding, "webSearchQueries"):
        # The reply that answers reports again what an earlier one searched for.
        earlier = set(_queries(_each(_each(before, "parts"), "toolCall")))
        queries |= dict.fromkeys(it for it in grounded if it not in earlier)
    found = _each(_each(grounding, "groundingChunks"), "web")
    urls = [*_texts(_each(calls, "args"), "urls"), *_texts(fetched, "retrievedUrl")]
    code = _texts(_each(parts, "executableCode"), "code")

    kinds = [_KINDS.get(str(it.get("toolType")), _OTHER) for it in (*calls, *_each(parts, "toolResponse"))]
    kinds += [_SEARCH] if grounded or (found and not urls) else []
    kinds += [_PAGE] if urls else []
    kinds += [_CODE] if code or _each(parts, "codeExecutionResult") else []
    sources = [
        *((it.get("uri"), it.get("title")) for it in found),
        *((it.get("retrievedUrl"), None) for it in fetched if it.get("urlRetrievalStatus") == _WAS_READ),
        # The Developer API has the first name, and Vertex and the SDK the second.
        *(
            (it.get("uri"), it.get("title"))
            for name in ("citationSources", "citations")
            for it in _each(recited, name)
        ),
    ]
    citations = merged(filter(None, (Citation.of(*source) for source in sources)))
    if not (kinds or citations):
        return None
    return BuiltInUse(list(dict.fromkeys(kinds)), list(queries), list(dict.fromkeys(urls)), code, citations)


def _queries(calls: Sequence[JsonObject]) -> list[str]:
    return _texts(_each(calls, "args"), "queries")


def _values(holders: Iterable[JsonObject], name: str) -> Iterator[Json]:
    for holder in holders:
        value = holder.get(name)
        yield from value if isinstance(value, list) else [value]


def _each(holders: Iterable[JsonObject], name: str) -> list[JsonObject]:
    return [it for it in _values(holders, name) if isinstance(it, dict)]


def _texts(holders: Iterable[JsonObject], name: str) -> list[str]:
    texts = (it for it in _values(holders, name) if isinstance(it, str) and it.strip())
    return [it.encode(errors="replace").decode() for it in texts]

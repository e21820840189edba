"""Small transcripts for the answer check."""

from surecall.api.messages import Write
from surecall.quality.answer_check import check_answer
from surecall.rules import wire
from surecall.rules.result import Result

EFFECTS = {"refund_payment": "action", "add_note": "write"}


def user(*texts):
    return [wire.user_text(*texts)]


def model(text):
    return [wire.model_text(text)]


def calls(*made):
    """One round. Each call is a tool, its arguments, and its data or its `Result`."""
    results = [it if isinstance(it, Result) else Result(ok=True, data=it) for _, _, it in made]
    return [
        {
            "role": "model",
            "parts": [{"functionCall": {"name": tool, "args": args}} for tool, args, _ in made],
        },
        wire.function_responses(
            (None, call[0], it.for_model()) for call, it in zip(made, results, strict=True)
        ),
    ]


def write(tool, state):
    return Write(tool=tool, key=f"{tool} {state}", state=state, summary=tool)


def kinds(answer, contents, writes=(), instructions="", earlier=()):
    return [flag.kind for flag in check_answer(answer, contents, writes, instructions, EFFECTS, earlier)]

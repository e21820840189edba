"""A signature is sent exactly where all that came before it is as it was."""

import json

from hypothesis import given
from hypothesis import strategies as st

from surecall.rules import signatures, wire
from surecall.rules.signatures import PLACEHOLDER, Signatures

MOVES = st.lists(
    st.tuples(
        st.sampled_from(["call", "say", "hint", "deploy", "edit", "cut", "restart"]), st.integers(0, 5)
    ),
    max_size=30,
)


def reply(kind, signature):
    signed = {"thoughtSignature": signature}
    if kind == "say":
        return {"role": "model", "parts": [{"text": "Hi"}, {"text": ""} | signed]}
    call = {"functionCall": {"name": "look"}}
    return {"role": "model", "parts": [call | signed, call]}


def signature_of(content):
    return next((part["thoughtSignature"] for part in content["parts"] if "thoughtSignature" in part), None)


@given(MOVES)
def test_those_that_fit_are_sent_and_no_others(moves):
    book, setting, stored, made_under = Signatures(), 0, [], {}
    for step, (move, number) in enumerate(moves):
        if move == "deploy":
            setting = number % 2
        elif move == "edit" and stored:
            stored[2 * number % len(stored)] = wire.user_text(f"edit {step}")
        elif move == "cut":
            stored = stored[2 * number :]
        elif move == "restart":
            book, stored = Signatures(set(book.digests)), json.loads(json.dumps(stored))
        said = wire.user_text(f"message {step}")
        fitted = book.fit(setting, [*stored, wire.with_note(said, "A hint.") if move == "hint" else said])

        for at, (kept, sent) in enumerate(zip(stored, fitted.contents, strict=False)):
            if kept["role"] == "user" or made_under[signature_of(kept)] == (setting, fitted.contents[:at]):
                assert sent == kept
            elif "functionCall" in kept["parts"][0]:
                assert [part.get("thoughtSignature") for part in sent["parts"]] == [PLACEHOLDER, None]
            else:
                assert sent["parts"] == [{"text": "Hi"}]
        assert list(map(json.loads, fitted.encoded)) == fitted.contents
        assert fitted.is_signed == any(signature_of(it) in made_under for it in fitted.contents)

        answer = reply(move, f"signature {step}")
        made_under[signature_of(answer)] = (setting, fitted.contents)
        book.digests.add(fitted.digest_with(answer))
        stored += [said, answer]


def test_a_turn_hashes_as_much_late_in_a_conversation_as_early(monkeypatch):
    book, stored, hashed, per_turn = Signatures(), [], [], []
    chained = signatures._chained
    monkeypatch.setattr(signatures, "_chained", lambda *args: hashed.append(args) or chained(*args))
    for step in range(200):
        stored.append(wire.user_text("Hello"))
        stored.append(reply("call", f"signature {step}"))
        book.digests.add(book.fit("Help.", stored[:-1]).digest_with(stored[-1]))
        per_turn.append(len(hashed))
        hashed.clear()
    assert set(per_turn[1:]) == {4}

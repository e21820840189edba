// Shown where neither a token nor the host application's cookie is accepted.

import { h } from "./lib/dom.js";
import { button, problemNote, submitting } from "./lib/widgets.js";
import { brand } from "./shell.js";

/** The host application does the signing in, so a token would be of no use. */
export function signedOutView(problem, onContinue) {
  return h(
    "main.sign-in",
    null,
    h(
      "form.panel",
      { onsubmit: submitting(onContinue) },
      brand(),
      h("h1", { tabindex: -1 }, "You are signed out"),
      h("p", null, problem.message),
      button("primary", { type: "submit" }, "Continue"),
    ),
  );
}

export function signInView(problem, onToken) {
  const submit = ({ target }) => onToken(target.token.value);
  return h(
    "main.sign-in",
    null,
    h(
      "form.panel",
      { onsubmit: submitting(submit) },
      brand(),
      h("h1", { tabindex: -1 }, "Sign in"),
      problemNote(problem),
      problem?.code === "invalid_token" &&
        h("details", null, h("summary", null, "Details"), h("p.hint", null, problem.detail)),
      h(
        "label",
        null,
        "Token",
        h("input", { name: "token", type: "password", required: true, autocomplete: "off" }),
      ),
      button("primary", { type: "submit" }, "Sign in"),
      h(
        "p.hint",
        null,
        h("code", null, "surecall dev"),
        " prints a link that signs you in, and ",
        h("code", null, "surecall token"),
        " makes a token.",
      ),
    ),
  );
}

// Starts the console: finds out who is there, and shows the shell or the sign-in form.

import { guardCards } from "./chat/arming.js";
import { catchDroppedFiles } from "./chat/composer.js";
import { followLists } from "./chat/scrolling.js";
import { h } from "./lib/dom.js";
import { focusOn, show } from "./lib/screen.js";
import { forgetAll, keep, recall, storeFor } from "./lib/storage.js";
import { backOff } from "./lib/waiting.js";
import { button, loading, problemNote } from "./lib/widgets.js";
import { credentials, dropToken, get, hasToken, setToken } from "./net/api.js";
import { wordProblemsFor } from "./net/problem.js";
import { Shell } from "./shell.js";
import { signedOutView, signInView } from "./sign-in.js";
import { applyTheme } from "./theme.js";

let visit = new AbortController();
let shell = null;

function endVisit() {
  visit.abort();
  shell = null;
  visit = new AbortController();
  return visit.signal;
}

async function start(failures = 0) {
  const signal = endVisit();
  if (!failures) show(() => h("main.sign-in", null, loading()));
  try {
    const me = await get("me");
    if (signal.aborted) return;
    storeFor(me);
    wordProblemsFor(me);
    returnToPlace();
    shell = new Shell(me, signal, signOut);
    show(shell.view.bind(shell));
  } catch (problem) {
    if (signal.aborted) return;
    const again = button("small", { onclick: () => start() }, "Try again");
    show(() => h("main.sign-in", null, problemNote(problem, again)));
    if (problem.isRefusal !== false) return;
    await backOff(failures, problem, signal);
    if (!signal.aborted) start(failures + 1);
  }
}

/** A sign-in link takes the place of the address at which the same user's last sign-in ended. */
function returnToPlace() {
  if (!location.hash && recall("place")) history.replaceState(null, "", recall("place"));
  keep("place", null);
}

function askToSignIn(problem) {
  const isByHost = problem.code === "signed_out" && !hasToken();
  const shown = (hasToken() || !problem.status) && problem;
  if (shell) keep("place", shell.place);
  endVisit();
  dropToken();
  show(() => (isByHost ? signedOutView(problem, () => start()) : signInView(shown, signIn)));
  // Not the field: the person may be in the middle of typing a message.
  focusOn(".sign-in h1");
}

/** Takes a token as people paste it: bare, after "Bearer", in quotes, wrapped over lines, or in its link. */
function signIn(pasted) {
  const token = pasted
    .replace(/^.*token=/s, "")
    .replace(/^\W*bearer\s/i, "")
    .replace(/[\s"']/g, "");
  if (!/^[!-~]+$/.test(token)) return askToSignIn(new Error("That is not a token. Copy it again, whole."));
  setToken(token);
  start();
}

function signOut() {
  endVisit();
  forgetAll();
  location.replace(location.pathname);
}

/** The token leaves the address bar at once, and Back does not bring it up again. */
function signInFromLink() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token === null) return false;
  history.replaceState(null, "", location.pathname);
  signIn(token);
  return true;
}

applyTheme();
followLists();
guardCards();
catchDroppedFiles();
addEventListener("hashchange", signInFromLink);
credentials.addEventListener("refused", ({ detail: problem }) => askToSignIn(problem));
if (!signInFromLink()) start();

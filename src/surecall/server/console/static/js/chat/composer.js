// The box that a message is written in.

import { fileChip } from "../conversation/files.js";
import { h } from "../lib/dom.js";
import { focusOn } from "../lib/screen.js";
import { iconButton, problemNote, submitting } from "../lib/widgets.js";
import { scrollToEnd } from "./scrolling.js";

const ACCEPTED = [
  "image/png,image/jpeg,image/webp,image/heic,image/heif,application/pdf",
  "audio/*,.opus,.webm,.txt,.csv,.tsv,.md,.log,.json",
].join();

export const focusComposer = () => focusOn(".composer textarea");

/** A file dropped anywhere is attached. Left to the browser, it would be opened in the console's place. */
export function catchDroppedFiles() {
  const hasFiles = (event) => event.dataTransfer.types.includes("Files");
  addEventListener("dragover", (event) => hasFiles(event) && event.preventDefault());
  addEventListener("drop", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    const chooser = document.querySelector(".composer input[type=file]");
    if (!chooser) return;
    chooser.files = event.dataTransfer.files;
    chooser.dispatchEvent(new Event("change"));
  });
}

/** Enter runs `onSend` while `canSend`. `buttons` stand beside the text, and `hint` below it. */
export function composerView(draft, { label, canSend, onSend, takesFiles, buttons, hint, trouble }) {
  const send = () => {
    if (!canSend() || draft.excess) return;
    onSend();
    scrollToEnd();
    focusComposer();
  };
  const onkeydown = (event) => {
    // Safari ends a composition before the Enter that confirms it, which then has the code 229.
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === 229) return;
    event.preventDefault();
    send();
  };
  const onpaste = (event) => {
    const { files, types } = event.clipboardData;
    // Text copied from a spreadsheet comes with a picture of itself.
    if (!takesFiles || !files.length || types.includes("text/plain")) return;
    event.preventDefault();
    draft.attach([...files]);
  };
  return h(
    "form.composer",
    {
      key: "composer",
      onsubmit: submitting(send),
      onpaste,
    },
    trouble,
    problemNote(draft.excess ?? draft.problem),
    h(
      "div.box",
      null,
      draft.files.length > 0 &&
        h(
          "div.files",
          null,
          draft.files.map((file) => attached(draft, file)),
        ),
      takesFiles && attachButton(draft),
      h("textarea", {
        "aria-label": label,
        placeholder: label,
        rows: 1,
        dir: "auto",
        enterkeyhint: "send",
        value: draft.text,
        oninput: (event) => draft.type(event.target.value),
        onkeydown,
      }),
      buttons,
    ),
    h("p.hint", null, hint),
  );
}

function attachButton(draft) {
  const onchange = ({ target }) => {
    draft.attach([...target.files]);
    target.value = "";
  };
  return [
    iconButton("clip", "Attach files", {
      onclick: (event) => event.currentTarget.nextSibling.click(),
    }),
    h("input", { type: "file", accept: ACCEPTED, multiple: true, hidden: true, onchange }),
  ];
}

function attached(draft, file) {
  const onclick = () => {
    draft.detach(file);
    focusComposer();
  };
  return fileChip(file, iconButton("cross", `Remove ${file.name}`, { onclick }));
}

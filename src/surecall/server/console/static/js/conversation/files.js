// A conversation's stored files. They need the token, so they are fetched and never linked to.

import { h } from "../lib/dom.js";
import { size } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { redraw } from "../lib/screen.js";
import { download } from "../lib/widgets.js";
import { orOffline, path, request } from "../net/api.js";
import { bytesOf } from "./draft.js";

const PICTURES = ["image/png", "image/jpeg", "image/webp"];

export class Files {
  /** The addresses of the pictures fetched so far, by file. Replaced when one arrives. */
  pictures = {};
  #asked = new Set();

  constructor(route, signal) {
    Object.assign(this, { route, signal });
    signal.addEventListener("abort", () => Object.values(this.pictures).forEach(URL.revokeObjectURL));
  }

  pictureOf(file) {
    if (PICTURES.includes(file.media_type) && !this.#asked.has(file.id)) {
      this.#asked.add(file.id);
      // Without its picture a file is still listed, and a click on it says what is wrong.
      this.#fetch(file).then(
        (blob) => this.#add(file, blob),
        () => {},
      );
    }
    return this.pictures[file.id];
  }

  async save(file) {
    download(await this.#fetch(file), file.name);
  }

  #add(file, blob) {
    this.pictures = { ...this.pictures, [file.id]: URL.createObjectURL(blob) };
    redraw();
  }

  async #fetch(file) {
    const response = await request(`${this.route}/${path("files", file.id)}`, { signal: this.signal });
    return orOffline(response.blob());
  }
}

export function fileList(session, files) {
  if (!files?.length) return null;
  return h(
    "div.files",
    null,
    files.map((file) => {
      const picture = session.files.pictureOf(file);
      return h(
        "button.file",
        { type: "button", title: "Download", onclick: () => session.save(file) },
        PICTURES.includes(file.media_type)
          ? h("span.picture", null, picture && h("img", { src: picture, alt: "" }))
          : icon("file"),
        fileLabel(file.name, file.size),
      );
    }),
  );
}

/** A file that is not stored yet, and so cannot be fetched. */
export function fileChip(file, ...controls) {
  return h("span.file", null, icon("file"), fileLabel(file.name, file.size ?? bytesOf(file)), controls);
}

function fileLabel(name, bytes) {
  return h("span.file-label", null, h("bdi", null, name), h("small", null, size(bytes)));
}

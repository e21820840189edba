// An answer, from its Markdown's tree. It gets no icon, colour or frame, which are how cards and receipts are known.

import { h } from "../lib/dom.js";

const PLAIN_TAGS = ["thead", "tbody", "tr", "li", "hr", "strong", "em", "s", "code"];

export const answerView = (tree) => h("div.text.answer", null, tree.map(nodeView));

/** A stranger wrote each title, so only the host can be clicked, as the browser reads it. */
export function sourcesView(citations = []) {
  const links = citations.map(({ url, title }) => [URL.parse(url), title]);
  const items = links
    .filter(([url]) => ["http:", "https:"].includes(url?.protocol))
    .map(([{ href, host }, title]) => {
      const link = h("a", { href, title: href, target: "_blank", rel: "noreferrer", dir: "ltr" }, host);
      return h("li", null, title ? [h("bdi", null, title), " (", link, ")"] : link);
    });
  return items.length > 0 && h("ol.sources", { "aria-label": "Sources" }, items);
}

function nodeView(node) {
  if (typeof node === "string") return node;
  const { tag, start, align } = node;
  const children = node.children.map(nodeView);
  if (PLAIN_TAGS.includes(tag)) return h(tag, null, children);
  if (tag === "a") return linkView(node, children);
  // A model's heading is no part of the page's outline.
  if (tag === "heading") return h("p", { dir: "auto" }, h("strong", null, children));
  if (tag === "th" || tag === "td") return h(tag, { "data-align": align }, children);
  if (tag === "table") return h("div.wide", { tabindex: 0 }, h("table", { dir: "auto" }, children));
  if (tag === "pre") return h("pre", { tabindex: 0 }, children);
  return h(["ul", "ol", "blockquote"].includes(tag) ? tag : "p", { dir: "auto", start }, children);
}

/** Only the address can be clicked, and it is shown as the browser reads it. So no label can hide where it leads. */
function linkView({ href, children: [first, ...more] }, label) {
  const url = URL.parse(href);
  if (!["http:", "https:", "mailto:"].includes(url?.protocol)) return label;
  // In https://bank.example@evil.example, the first name is only a user's.
  url.username = url.password = "";
  const shown = url.href.replace(/^mailto:/, "");
  const link = h("a", { href: url.href, target: "_blank", rel: "noreferrer", dir: "ltr" }, shown);
  const isBare = !more.length && (!first || [href, shown].includes(first));
  return isBare ? link : [label, " (", link, ")"];
}

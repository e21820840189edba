// Requests to the HTTP API. Its address is relative, so the console works under any prefix.

import { setClock } from "../lib/clock.js";
import { parse } from "../lib/json.js";
import { Problem } from "./problem.js";

const ROOT = new URL("../v1/", document.baseURI);
const TOKEN = `surecall ${location.pathname} token`;
const READ_TIMEOUT_MS = 60_000;

/** Fires "refused" when the server no longer accepts the token or the cookie. */
export const credentials = new EventTarget();
export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;
export const setToken = (token) => sessionStorage.setItem(TOKEN, token);
export const dropToken = () => sessionStorage.removeItem(TOKEN);

export const path = (...parts) => parts.map(encodeURIComponent).join("/");

export function conversationPath(agent, id, asStaff) {
  return (asStaff ? "operator/" : "") + path("agents", agent, "conversations", id);
}

/** What `conversationPath` was given. Null for any other text. */
export function addressOf(route) {
  const [, staff, agent, id] = route.match(/^(operator\/)?agents\/([^/ ]+)\/conversations\/([^/ ]+)$/) ?? [];
  return id
    ? { agent: decodeURIComponent(agent), id: decodeURIComponent(id), asStaff: Boolean(staff) }
    : null;
}

/** The response if it is a success. Throws a `Problem` otherwise, also when aborted. */
export async function request(route, { query = {}, body, headers = {}, signal } = {}) {
  const url = new URL(route, ROOT);
  url.search = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  const token = sessionStorage.getItem(TOKEN);
  const options = {
    method: body ? "POST" : "GET",
    body: body && JSON.stringify(body),
    headers: {
      ...(token && { Authorization: `Bearer ${token}` }),
      ...(body && { "Content-Type": "application/json" }),
      ...headers,
    },
    cache: "no-store",
    redirect: "manual",
    signal,
  };
  const response = await orOffline(fetch(url, options));
  if (response.ok) return response;
  const problem = await problemIn(response);
  // A late answer to an earlier token says nothing about the present one.
  if (token === sessionStorage.getItem(TOKEN)) checkCredentials(problem);
  throw problem;
}

async function problemIn(response) {
  const { status, headers } = response;
  // The API never redirects. A host application or a proxy does, to its own sign-in page.
  const isHosts = status === 401 && !/^bearer/i.test(headers.get("WWW-Authenticate") ?? "");
  if (isHosts || response.type === "opaqueredirect") return new Problem({ status: 401, code: "signed_out" });
  const told = await response.json().catch(() => null);
  return new Problem(
    { code: "http", ...(told?.code && told), status },
    Number(headers.get("Retry-After")) || 0,
  );
}

export function checkCredentials(problem) {
  if (problem.status === 401) credentials.dispatchEvent(new CustomEvent("refused", { detail: problem }));
}

export function orOffline(transfer) {
  return transfer.catch(() => Promise.reject(new Problem({})));
}

export async function get(route, query) {
  const response = await request(route, { query, signal: AbortSignal.timeout(READ_TIMEOUT_MS) });
  setClock(response.headers.get("Date"));
  return orOffline(response.text().then(parse));
}

export async function post(route, body) {
  const response = await request(route, { body });
  return orOffline(response.text().then(parse));
}

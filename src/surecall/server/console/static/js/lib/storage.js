// What survives a reload: drafts and unanswered requests. It lasts as long as the tab, and each user has their own.

let owner = "";

export function storeFor({ tenant, user }) {
  owner = JSON.stringify([tenant, user]);
}

export const slot = (name) => `surecall ${location.pathname} ${owner} ${name}`;

export function recall(name) {
  return JSON.parse(sessionStorage.getItem(slot(name)));
}

/** The rest of each name that begins with `prefix`. */
export function kept(prefix) {
  const start = slot(prefix);
  return Object.keys(sessionStorage)
    .filter((name) => name.startsWith(start))
    .map((name) => name.slice(start.length))
    .sort();
}

/** False where the value does not fit. An empty value removes the entry. */
export function keep(name, value) {
  try {
    if (value) sessionStorage.setItem(slot(name), JSON.stringify(value));
    else sessionStorage.removeItem(slot(name));
    return true;
  } catch {
    return false;
  }
}

export function forgetAll() {
  for (const name of Object.keys(sessionStorage)) {
    if (name.startsWith("surecall ")) sessionStorage.removeItem(name);
  }
}

export function newId() {
  const bytes = crypto.getRandomValues(new Uint8Array(8));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

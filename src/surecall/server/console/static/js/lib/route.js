// The place in the console, kept in the URL's fragment as #/section/part/part.

export const link = (...parts) => `#/${parts.map(encodeURIComponent).join("/")}`;

export function currentRoute() {
  try {
    return location.hash.split("/").slice(1).filter(Boolean).map(decodeURIComponent);
  } catch {
    return [];
  }
}

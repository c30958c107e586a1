// Calls to the service. The key lives in this tab's session storage, and never in a cookie.

const STORED = "triagate.key";

export const session = {
  get key() {
    return sessionStorage.getItem(STORED);
  },
  begin: (key) => sessionStorage.setItem(STORED, key),
  end: () => sessionStorage.removeItem(STORED),
};

class Problem extends Error {
  constructor(detail, code, status) {
    super(detail);
    Object.assign(this, { code, status });
  }
}

/** The response, or a Problem. Announces `refused` on the window when the key is no good. */
export async function request(path, options = {}) {
  let response;
  const headers = { Authorization: `Bearer ${session.key}`, ...options.headers };
  try {
    response = await fetch(path, { ...options, headers, cache: "no-store" });
  } catch {
    throw new Problem("The service cannot be reached. Check the connection.", "unreachable");
  }
  if (response.ok) return response;
  const { detail, code } = await response.json().catch(() => ({}));
  const error = new Problem(
    detail ?? `The service answered with status ${response.status}.`,
    code,
    response.status,
  );
  if (response.status === 401) dispatchEvent(new CustomEvent("refused", { detail: error }));
  throw error;
}

export const get = async (path, options) => (await request(path, options)).json();

export async function post(path, body, options) {
  const headers = { "Content-Type": "application/json" };
  const sent = { method: "POST", headers, body: JSON.stringify(body), ...options };
  const response = await request(path, sent);
  return response.status === 204 ? null : response.json();
}

/** A query string without the empty values. */
export const query = (values) =>
  `?${new URLSearchParams(Object.entries(values).filter(([, value]) => value))}`;

export const may = (me, role) => me.roles.includes(role) || me.roles.includes("admin");

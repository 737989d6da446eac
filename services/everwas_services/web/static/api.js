// Calls to the public API. Keys last as long as the tab does.

import { withOffset } from "./time.js";

const READING_POSTS = ["map", "search/trace", "records/fetch"];

export const keys = {
  get: (name) => sessionStorage.getItem(`everwas.${name}`),
  set: (name, key) => sessionStorage.setItem(`everwas.${name}`, key),
  clear: (...names) => names.forEach((name) => sessionStorage.removeItem(`everwas.${name}`)),
};

/** What the key may do, as `GET /v1/access` has it. */
export const access = {};

/** Leaves out what is empty, as the API refuses it. */
export const given = (fields) =>
  Object.fromEntries(Object.entries(fields).filter(([, value]) => ![undefined, null, "", false].includes(value)));

/** A path whose parts are escaped, as in path`memories/${id}`. */
export const path = (strings, ...parts) => String.raw(strings, ...parts.map(encodeURIComponent));

async function request(address, options) {
  let response;
  try {
    response = await fetch(address, options);
  } catch {
    throw new Error("Everwas does not answer. Check that it is running.");
  }
  const reply = await response.json().catch(() => null);
  if (response.ok) return reply;
  throw Object.assign(new Error(reply?.detail ?? `Everwas answered ${response.status}.`), { status: response.status });
}

/** A write that gets no answer is sent once more. Its `Idempotency-Key` keeps it from being done twice. */
export function send(method, route, body, key = keys.get("key")) {
  const writes = method !== "GET" && !READING_POSTS.includes(route);
  const headers = { Authorization: `Bearer ${key}`, "Everwas-UTC-Offset": withOffset().slice(-6) };
  if (writes) headers["Idempotency-Key"] = crypto.getRandomValues(new Uint32Array(4)).join("-");
  const attempt = () => request(`v1/${route}`, { method, headers, body: body && JSON.stringify(body) });
  const sent = attempt().catch((error) => (writes && !error.status ? attempt() : Promise.reject(error)));
  return sent.catch((error) => {
    if (error.status === 401 && key === keys.get("key")) dispatchEvent(new CustomEvent("refused", { detail: error }));
    throw error;
  });
}

export const get = (route, query = {}, key) => send("GET", `${route}?${new URLSearchParams(given(query))}`, undefined, key);

export const post = (route, body) => send("POST", route, body && given(body));

export const redeem = async (ticket) =>
  (await request("memory/sign-in", { method: "POST", headers: { "Everwas-Ticket": ticket } })).key;

/** Keeps the key, as the admin's if that is what it is. */
export async function signIn(key, { admin = false } = {}) {
  if (!/^[ -~]+$/.test(key)) throw new Error("This is not a key: it holds characters that no key has.");
  try {
    await get(admin ? "index" : "access", {}, key);
    keys.set(admin ? "admin" : "key", key);
  } catch (error) {
    if (admin || error.status !== 403) throw error;
    await signIn(key, { admin: true });
  }
}

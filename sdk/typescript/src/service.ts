import type { EverwasOptions, SessionEvent } from "./types.js";

/** Everwas could not be reached, or refused a request. */
export class EverwasError extends Error {
  override readonly name = "EverwasError";
  /** The HTTP status, if Everwas answered. */
  readonly status: number | undefined;

  constructor(message: string, options: { status?: number; cause?: unknown } = {}) {
    super(message, options);
    this.status = options.status;
  }
}

export interface Answer {
  events?: SessionEvent[];
  messages?: unknown;
  last?: unknown;
  detail?: unknown;
}

/** Send one request. A model call is waiting, so it is sent again only once, and only if its connection fails. */
export async function post(options: EverwasOptions, path: string, body: object, abort?: AbortSignal): Promise<Answer> {
  const { url, key } = address(options);
  const limit = options.timeoutMs ?? 10_000;
  const timeout = AbortSignal.timeout(Math.ceil(limit));
  const request = {
    method: "POST",
    headers: { authorization: `Bearer ${key}`, "content-type": "application/json", "idempotency-key": crypto.randomUUID() },
    body: JSON.stringify(body),
    signal: abort ? AbortSignal.any([timeout, abort]) : timeout,
  };
  const attempt = async (): Promise<[Response, string]> => {
    const response = await fetch(url + path, request);
    return [response, await response.text()];
  };
  let response: Response, text: string;
  try {
    [response, text] = await attempt().catch(attempt);
  } catch (cause) {
    const message = timeout.aborted
      ? `Everwas at ${url} did not answer within ${limit} ms. Raise \`timeoutMs\` if it needs longer.`
      : `Cannot reach Everwas at ${url}. Check the address, and that \`everwas serve\` is running.`;
    throw new EverwasError(message, { cause });
  }
  return answer(url, response, text);
}

function address(options: EverwasOptions): { url: string; key: string } {
  const env = typeof process === "undefined" ? {} : process.env;
  const key = (options.key || env.EVERWAS_KEY)?.trim();
  if (!key) throw new EverwasError("No key was found for Everwas. Set EVERWAS_KEY, or give `key`.");
  return { url: (options.url || env.EVERWAS_URL || "http://127.0.0.1:8765").replace(/\/+$/, ""), key };
}

function answer(url: string, { ok, status }: Response, text: string): Answer {
  const given = parsed(text);
  if (ok && isRecord(given)) return given;
  const detail = isRecord(given) ? given.detail : undefined;
  const vague = `${url} answered ${status}, but not as Everwas does. Check the URL, and any proxy in between.`;
  throw new EverwasError(typeof detail === "string" ? detail : vague, { status });
}

/** The value of a JSON text, or undefined if it is not one. */
export function parsed(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

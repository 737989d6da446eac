/** What is asked of Everwas before and after one model call. */

import { fromJson, toJson } from "./files.js";
import { replyMessage } from "./replies.js";
import { type Answer, EverwasError, post } from "./service.js";
import type { CallParams, Content, EverwasOptions, FinishReason, Prompt, Resolver } from "./types.js";

const BYTES_PER_TOKEN = 4;
const FORMAT = "ai-sdk";
const MISSED_SESSIONS = 1000;
const MISSED_CALLS = 100;

/** For each session that Everwas missed a reply of: the calls, with their replies, that no later one has made up for. */
export type Missed = Map<string, Prompt[]>;

export class Exchange {
  private last: unknown;

  private constructor(
    private readonly options: EverwasOptions,
    private readonly missed: Missed,
    private readonly params: CallParams,
    private readonly session: string,
    private readonly scope: string | undefined,
  ) {}

  /** Undefined if the call belongs to no session. */
  static async of(options: EverwasOptions, missed: Missed, params: CallParams): Promise<Exchange | undefined> {
    const { sessionId = options.sessionId, scope = options.scope, ...unknown } = params.providerOptions?.everwas ?? {};
    const [misspelt] = Object.keys(unknown);
    if (misspelt) throw new EverwasError(`providerOptions.everwas takes sessionId and scope, not ${misspelt}.`);
    const session = await resolved("sessionId", sessionId, params);
    if (session === undefined) return undefined;
    return new Exchange(options, missed, params, session, await resolved("scope", scope, params));
  }

  /** Sync what was missed and the caller's messages, and give those to send in their place. */
  async before({ tagged }: { tagged: boolean }): Promise<Prompt> {
    const { prompt, abortSignal } = this.params;
    const { sends, compactBefore: compact } = this.options;
    const missed = this.missed.get(this.key);
    if (missed?.length && continues(prompt, missed[missed.length - 1] as Prompt)) missed.pop();
    for (let call; (call = missed?.shift()); ) {
      try {
        await this.post("sync", { format: FORMAT, messages: toJson(call) }, abortSignal);
      } catch (error) {
        if (mayPass(error)) missed?.unshift(call);
        throw error;
      }
    }
    const repeats = sends === "new" && continuesToolLoop(prompt);
    // A missed reply may be among them, and its thinking is bound to no prompt that Everwas knows.
    const synced = missed ? withoutThinking(prompt) : prompt;
    const chat = { format: FORMAT, messages: toJson(synced), sends: repeats ? "auto" : sends };
    const { messages, last } = await this.post("prompt", { ...chat, compact, ...this.budget() }, abortSignal);
    if (!Array.isArray(messages)) throw new EverwasError("The reply holds no prompt. Check that the URL is Everwas's.");
    this.missed.delete(this.key);
    this.last = last;
    return fromJson(messages, tagged);
  }

  /** Log the reply, then compact if that is wanted. */
  async after(content: readonly Content[], { unified }: FinishReason): Promise<void> {
    const message = replyMessage(content);
    if (!message || unified === "error" || this.params.abortSignal?.aborted) return;
    // Without its question, a reply would be logged as the answer to an earlier one.
    if (this.last === undefined) return this.miss(message);
    try {
      await this.post("messages", { format: FORMAT, messages: toJson([message]), after: this.last });
    } catch (error) {
      if (mayPass(error)) this.miss(message);
      throw error;
    }
    const when = this.options.compactAfter ?? "follow-up-only";
    // A call forced with `toolChoice` can end for `stop`.
    const called = content.some((part) => part.type === "tool-call" && !part.providerExecuted);
    if (when === "always" || (when === "follow-up-only" && (called || unified === "length"))) {
      await this.post("compact", { if_needed: true, ...this.budget() });
    }
  }

  private get key(): string {
    return JSON.stringify([this.scope, this.session]);
  }

  /** Keep the call for the session's next one to log, unless the caller always sends its whole history. */
  private miss(reply: Prompt[number]): void {
    const { prompt } = this.params;
    const calls = this.missed.get(this.key) ?? [];
    this.missed.set(this.key, calls);
    if (this.missed.size > MISSED_SESSIONS) this.missed.delete(this.missed.keys().next().value as string);
    if (this.options.sends !== "all" && calls.length < MISSED_CALLS) {
      calls.push(withoutThinking([...prompt, reply]));
    }
  }

  private async post(part: string, body: object, abort?: AbortSignal): Promise<Answer> {
    const path = `/v1/sessions/${encodeURIComponent(this.session)}/${part}`;
    const answer = await post(this.options, path, { scope: this.scope, ...body }, abort);
    for (const event of answer.events ?? []) {
      detach(() => this.options.onEvent?.(event)).catch((error) => report(this.options, error));
    }
    return answer;
  }

  private budget(): object {
    const { options } = this;
    return {
      max_tokens: options.maxTokens === undefined ? undefined : lessTools(options.maxTokens, this.params),
      threshold: options.threshold,
      target: options.target,
      keep_turns: options.keepTurns,
      keep_messages: options.keepMessages,
      max_passes: options.maxPasses,
      min_messages: options.minMessages,
      recall: options.recall,
      recall_tokens: options.recallTokens,
    };
  }
}

/** Tell the caller that a model call went on without Everwas. It never throws. */
export function report({ onError }: EverwasOptions, thrown: unknown): void {
  const error = thrown instanceof Error ? thrown : new Error(String(thrown));
  if (!onError) return console.warn(`A model call went on without Everwas: ${error.message}`);
  detach(() => onError(error)).catch((fault) => console.warn(`onError failed when told of: ${error.message}`, fault));
}

/** The prompt without Claude's signed thinking, which is refused after any other prompt than its own. */
export function withoutThinking(prompt: Prompt): Prompt {
  return prompt.flatMap((message): Prompt => {
    if (message.role !== "assistant") return [message];
    const content = message.content.filter(
      ({ type, providerOptions = {} }) =>
        type !== "reasoning" ||
        !Object.values(providerOptions).some((each) => each.signature ?? each.redactedData ?? each.redactedContent),
    );
    return content.length ? [{ ...message, content }] : [];
  });
}

/** Whether the prompt begins with a missed call's turns, and goes on where its reply stood. */
function continues(prompt: Prompt, call: Prompt): boolean {
  const turns = (messages: Prompt) =>
    JSON.stringify(toJson(messages.slice(0, call.length - 1).filter(({ role }) => role !== "system")));
  return prompt.length >= call.length && turns(withoutThinking(prompt)) === turns(call);
}

/** Whether Everwas was out of reach or busy, or refused the key, rather than the messages. */
function mayPass(error: unknown): boolean {
  const status = error instanceof EverwasError ? error.status : undefined;
  return status === undefined || [401, 403, 429].includes(status) || status >= 500;
}

/** Run a callback now. Whether it throws or rejects, the promise rejects. */
async function detach(callback: () => unknown): Promise<void> {
  await callback();
}

async function resolved(name: string, choice: unknown, params: CallParams): Promise<string | undefined> {
  const value: unknown = typeof choice === "function" ? await (choice as Resolver)(params) : choice;
  if (value == null) return undefined;
  // `fetch` would resolve `.` and `..` away, however they are encoded.
  if (typeof value === "string" && !/^(\s*|\.\.?)$/.test(value)) return value;
  throw new EverwasError(`${JSON.stringify(value)} cannot be a ${name}. Give a string that is not blank, "." or "..".`);
}

/** Each step of a tool loop repeats the steps before it, so not all of it is new. */
function continuesToolLoop(prompt: Prompt): boolean {
  return prompt.at(-1)?.role === "tool" && prompt.some((message) => message.role === "assistant");
}

/** Tool definitions and the reply's schema share the model's window, and the service never sees them. */
function lessTools(maxTokens: number, { tools = [], responseFormat }: CallParams): number {
  const schemas = [...tools, ...(responseFormat?.type === "json" ? [responseFormat] : [])];
  if (!schemas.length) return maxTokens;
  const tokens = Math.floor(new TextEncoder().encode(JSON.stringify(schemas)).length / BYTES_PER_TOKEN);
  if (tokens < maxTokens) return maxTokens - tokens;
  throw new EverwasError(`The tools and schemas alone take about ${tokens} tokens. Raise \`maxTokens\` above that.`);
}

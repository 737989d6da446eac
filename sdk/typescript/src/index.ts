import type { LanguageModelMiddleware } from "ai";

import { Exchange, type Missed, report, withoutThinking } from "./exchange.js";
import { listening } from "./replies.js";
import type { CallParams, Content, EverwasOptions, FinishReason, Model } from "./types.js";

export { EverwasError } from "./service.js";
export type { EverwasOptions, Resolver, SessionEvent } from "./types.js";

interface Prepared {
  params: CallParams;
  /** Missing if the call belongs to no session. */
  keep?: (content: readonly Content[], reason: FinishReason) => Promise<void>;
}

/**
 * Logs each call in the session named by `providerOptions.everwas.sessionId`, and compacts its prompt to fit.
 * If Everwas fails, the call goes ahead with the caller's messages and `onError` is told.
 */
export function everwasMiddleware(options: EverwasOptions = {}): LanguageModelMiddleware {
  const missed: Missed = new Map();
  return {
    specificationVersion: "v3",

    async wrapGenerate({ params: given, model }) {
      const { params, keep } = await prepare(options, missed, given, model);
      const result = await model.doGenerate(params);
      await keep?.(result.content, result.finishReason);
      return result;
    },

    async wrapStream({ params: given, model }) {
      const { params, keep } = await prepare(options, missed, given, model);
      const result = await model.doStream(params);
      return keep ? { ...result, stream: result.stream.pipeThrough(listening(keep)) } : result;
    },
  };
}

async function prepare(
  options: EverwasOptions,
  missed: Missed,
  given: CallParams,
  model: Model,
): Promise<Prepared> {
  // A gateway would forward options that it does not know.
  const { everwas, ...providerOptions } = given.providerOptions ?? {};
  const params = everwas === undefined ? given : { ...given, providerOptions };
  let keep: Prepared["keep"];
  try {
    const exchange = await Exchange.of(options, missed, given);
    if (!exchange) return { params };
    keep = (content, reason) => exchange.after(content, reason).catch((error) => report(options, error));
    const prompt = await exchange.before({ tagged: (model.specificationVersion as string) !== "v3" });
    return { params: { ...params, prompt }, keep };
  } catch (error) {
    if (!given.abortSignal?.aborted) report(options, error);
    return { params: keep ? { ...params, prompt: withoutThinking(given.prompt) } : params, keep };
  }
}

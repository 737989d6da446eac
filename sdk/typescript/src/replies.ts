/** The model's reply, as the message that the AI SDK would send back. */

import { parsed } from "./service.js";
import type { Content, FinishReason, Prompt, StreamPart } from "./types.js";

type Written = Extract<Content, { type: "text" | "reasoning" }>;

const KEPT_AS_THEY_COME = new Set(["file", "reasoning-file", "custom"]);

/** Undefined if the reply holds nothing that a provider takes back. */
export function replyMessage(content: readonly Content[]): Prompt[number] | undefined {
  const parts = content.flatMap((part) => {
    const { providerMetadata, ...rest } = part;
    const fields = KEPT_AS_THEY_COME.has(part.type) ? rest : promptFields(part);
    return fields ? [{ ...fields, providerOptions: providerMetadata }] : [];
  });
  return parts.length ? ({ role: "assistant", content: parts } as Prompt[number]) : undefined;
}

function promptFields(part: Content): object | undefined {
  switch (part.type) {
    case "text":
      return part.text ? { type: part.type, text: part.text } : undefined;
    case "reasoning":
      return { type: part.type, text: part.text };
    case "tool-call": {
      const { type, toolCallId, toolName, providerExecuted } = part;
      return { type, toolCallId, toolName, input: parsed(part.input) ?? {}, providerExecuted };
    }
    case "tool-result": {
      const { type, toolCallId, toolName, result: value } = part;
      const kind = part.isError ? "error-json" : typeof value === "string" ? "text" : "json";
      return part.preliminary ? undefined : { type, toolCallId, toolName, output: { type: kind, value } };
    }
    default:
      return undefined;
  }
}

/** Pass a stream on as it comes. `onWhole` is waited for before the last part, so the next step finds the reply. */
export function listening(
  onWhole: (content: Content[], reason: FinishReason) => Promise<void>,
): TransformStream<StreamPart, StreamPart> {
  const content: Content[] = [];
  const open = new Map<string, Written>();
  let failed = false;
  return new TransformStream({
    async transform(part, controller) {
      if (part.type === "error") failed = true;
      else if (part.type !== "finish") gather(content, open, part);
      else if (!failed && !brokeOff(part.finishReason)) await onWhole(content, part.finishReason);
      controller.enqueue(part);
    },
  });
}

/** Providers also emit `finish` when the connection just ends, but then they have no reason to give. */
function brokeOff({ unified, raw }: FinishReason): boolean {
  return (unified as string) === "interrupted" || (unified === "other" && raw == null);
}

function gather(content: Content[], open: Map<string, Written>, part: StreamPart): void {
  switch (part.type) {
    case "text-start":
    case "text-delta":
    case "text-end":
    case "reasoning-start":
    case "reasoning-delta":
    case "reasoning-end": {
      const type = part.type.startsWith("text") ? "text" : "reasoning";
      const id = `${type} ${part.id}`;
      const written: Written = open.get(id) ?? { type, text: "" };
      if (!open.has(id)) content.push(written);
      if ("delta" in part) written.text += part.delta;
      written.providerMetadata = part.providerMetadata ?? written.providerMetadata;
      if (part.type.endsWith("-end")) open.delete(id);
      else open.set(id, written);
      return;
    }
    default:
      if (part.type === "tool-call" || part.type === "tool-result" || KEPT_AS_THEY_COME.has(part.type)) {
        content.push(part as Content);
      }
  }
}

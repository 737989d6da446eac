/** The middleware's own behaviour, with the stand-in or a scripted model as the provider. */

import assert from "node:assert/strict";
import { it } from "node:test";

import {
  generateText,
  type ModelMessage,
  simulateReadableStream,
  stepCountIs,
  streamText,
  tool,
  wrapLanguageModel,
} from "ai";
import { z } from "zod";

import { type EverwasError, everwasMiddleware } from "../src/index.js";
import type { Content, Model, StreamPart } from "../src/types.js";
import { assistant, Chat, roles, silentServer, standIn, texts, tools, user } from "./chat.js";

const usage = {
  inputTokens: { total: 1, noCache: 1, cacheRead: 0, cacheWrite: 0 },
  outputTokens: { total: 1, text: 1, reasoning: 0 },
};
const finishReason = { unified: "stop", raw: "stop" } as const;

/** For what OpenAI's chat protocol cannot carry. */
function scripted(content: Content[], stream?: () => ReadableStream<StreamPart>): Model {
  return {
    specificationVersion: standIn().specificationVersion,
    provider: "scripted",
    modelId: "scripted",
    supportedUrls: { "*/*": [/^https:/] },
    doGenerate: async () => ({ content, finishReason, usage, warnings: [] }),
    doStream: async () => ({ stream: stream?.() ?? assert.fail() }),
  };
}

it("streamed reasoning comes back with its provider's metadata", async () => {
  const providerMetadata = { bedrock: { signature: "c2lnbmVk" } };
  const chunks: StreamPart[] = [
    { type: "reasoning-start", id: "0" },
    { type: "reasoning-delta", id: "0", delta: "A greeting " },
    { type: "reasoning-delta", id: "0", delta: "will do.", providerMetadata },
    { type: "reasoning-end", id: "0" },
    { type: "text-start", id: "0" },
    { type: "text-delta", id: "0", delta: "Hello." },
    { type: "text-end", id: "0" },
    { type: "finish", finishReason, usage },
  ];
  const chat = new Chat(scripted([], () => simulateReadableStream({ chunks })));
  for (const prompt of ["Hi.", "Again."]) await streamText({ ...chat.settings, prompt }).consumeStream();
  assert.deepEqual(chat.sent[1]?.content, [
    { type: "reasoning", text: "A greeting will do.", providerOptions: providerMetadata },
    { type: "text", text: "Hello." },
  ]);
});

/** The chat's model behind a middleware that asks for its key at each call, so that a wrong one makes an outage. */
function withChangingKey(chat: Chat, key: () => string | undefined) {
  const everwas = everwasMiddleware({
    sessionId: chat.sessionId,
    scope: "s",
    timeoutMs: 120_000,
    onError: () => {},
    get key() {
      return key();
    },
  });
  return wrapLanguageModel({ model: chat.model, middleware: everwas });
}

it("an outage sends no signed thinking, and the next call logs what was missed", async () => {
  let key = process.env.EVERWAS_KEY;
  const thought = { type: "reasoning", text: "", providerMetadata: { anthropic: { signature: "c2ln" } } } as const;
  const chat = new Chat(scripted([thought, { type: "text", text: "Noted." }]));
  const model = withChangingKey(chat, () => key);
  const { response } = await generateText({ model, prompt: "Hi." });
  key = "wrong";
  await generateText({ model, messages: [user("Hi."), ...response.messages, user("Anyone?")] });
  assert.deepEqual(JSON.stringify(chat.sent).includes("c2ln"), false);
  await generateText({ model, prompt: "The kiln is in the shed." });
  key = process.env.EVERWAS_KEY;
  await generateText({ model, prompt: "Where is it?" });
  assert.deepEqual(texts(chat.sent, "user"), ["Hi.", "Anyone?", "The kiln is in the shed.", "Where is it?"]);
  assert.equal(roles(await chat.log()), "user assistant user assistant user assistant user assistant");
});

it("a turn after examples that was missed is logged by the next call", async () => {
  let key = "wrong";
  const chat = new Chat(scripted([{ type: "text", text: "delay" }]));
  const model = withChangingKey(chat, () => key);
  const examples = [user("The box is wet."), assistant("damage")];
  await generateText({ model, messages: [...examples, user("Parcel 1 is late.")] });
  key = process.env.EVERWAS_KEY as string;
  await generateText({ model, messages: [...examples, user("Parcel 2 is late.")] });
  assert.deepEqual(texts(chat.sent, "user"), ["The box is wet.", "Parcel 1 is late.", "Parcel 2 is late."]);
});

it("files come back as bytes and as URLs", async () => {
  const bytes = Uint8Array.from({ length: 20_000 }, (_, index) => index % 251);
  const url = new URL("https://example.org/boat.png");
  const content = [bytes, Buffer.from(bytes), url].map((data) => ({
    type: "file" as const,
    data,
    mediaType: "image/png",
  }));
  const chat = new Chat(scripted([{ type: "text", text: "Three boats." }]));
  await chat.say({ role: "user", content });
  await chat.say(user("How many?"));
  const base64 = Buffer.from(bytes).toString("base64");
  const tagged = [
    { type: "data", data: base64 },
    { type: "data", data: base64 },
    { type: "url", url },
  ];
  const expected = (chat.model.specificationVersion as string) === "v3" ? [base64, base64, url] : tagged;
  for (const { prompt } of chat.calls) {
    assert.deepEqual(
      (prompt[0]?.content as { data: unknown }[]).map(({ data }) => data),
      expected,
    );
  }
  assert.equal(roles(await chat.log()), "user assistant user assistant");
});

it("a stream is not held back, and half a reply is not logged", async () => {
  const start = (controller: ReadableStreamDefaultController) =>
    controller.enqueue({ type: "text-delta", id: "0", delta: "Ha" });
  const endless = new Chat(scripted([], () => new ReadableStream({ start })));
  const { providerOptions } = endless.settings;
  const { stream } = await endless.model.doStream({
    prompt: [{ role: "user", content: [{ type: "text", text: "Hi." }] }],
    providerOptions,
  });
  const reader = stream.getReader();
  assert.equal((await reader.read()).value?.type, "text-delta");
  await reader.cancel();
  assert.equal(roles(await endless.log()), "user");

  for (const model of ["cut-off", "failing"]) {
    const chat = new Chat(standIn(model));
    await streamText({ ...chat.settings, prompt: "Hi.", onError: () => {} }).consumeStream();
    assert.equal(roles(await chat.log()), "user");
  }
});

it("a provider's error is passed on, and a retry logs nothing twice", async () => {
  await assert.rejects(new Chat(standIn("refusing")).say(user("Hi.")), { statusCode: 400, message: /refuses/ });
  const chat = new Chat(standIn("busy-once"), { sends: "new" });
  await chat.say(user("Hi."));
  assert.equal(chat.calls.length, 2);
  assert.equal(roles(await chat.log({ retired: true })), "user assistant");
});

// The next step repeats the call with the input that the schema made of it, not the one that the model wrote.
it("a tool whose schema fills in a default", async () => {
  const chat = new Chat(standIn());
  const inputSchema = z.object({ city: z.string(), unit: z.string().default("C") });
  await chat.say(user("Hello."));
  await generateText({
    ...chat.settings,
    prompt: "Weather in Oslo?",
    tools: { weather: tool({ inputSchema, execute: async () => "rain" }) },
    stopWhen: stepCountIs(2),
    prepareStep: ({ stepNumber }) => ({ toolChoice: stepNumber ? "auto" : "required" }),
  });
  assert.equal(roles(await chat.log()), "user assistant user assistant tool assistant");
});

it("a resolver finds the session, and a call with none passes through", async () => {
  const chat: Chat = new Chat(standIn(), { sessionId: async ({ headers }) => headers?.["x-chat"], scope: "s" });
  await generateText({ model: chat.model, prompt: "Hi." });
  assert.deepEqual([...chat.events, ...chat.errors], []);
  await generateText({ model: chat.model, prompt: "Hi.", headers: { "x-chat": chat.sessionId } });
  assert.equal(roles(await chat.log()), "user assistant");
  await generateText({ model: chat.model, prompt: "Hi.", providerOptions: { everwas: { session: "a" } } });
  assert.match(chat.errors[0]?.message ?? "", /takes sessionId and scope, not session/);
});

it("compaction after a reply", async () => {
  const turn: ModelMessage[] = [user("We counted the boats on the river. ".repeat(10)), assistant("Noted.")];
  const messages = [...Array.from({ length: 10 }, () => turn).flat(), user("Weather in Oslo?")];
  const cases = [
    [undefined, "auto", false],
    [undefined, "required", true],
    ["always", "auto", true],
    ["off", "required", false],
  ] as const;
  for (const [compactAfter, toolChoice, compacted] of cases) {
    const chat = new Chat(standIn(), {
      compactBefore: false,
      compactAfter,
      maxTokens: 600,
      keepTurns: 1,
      keepMessages: 2,
    });
    await generateText({ ...chat.settings, messages, tools, toolChoice });
    assert.deepEqual(chat.errors, []);
    assert.equal(chat.events.includes("compaction_applied"), compacted);
  }
});

it("a silent or refusing service, or tools over the budget, leave the call unchanged", async (context) => {
  const { url, close } = await silentServer();
  context.after(close);
  const cases = [
    [{ url, timeoutMs: 50 }, /within 50 ms/],
    [{ key: "wrong" }, /key/],
    [{ maxTokens: 5 }, /Raise `maxTokens`/],
  ] as const;
  for (const [options, message] of cases) {
    const chat = new Chat(standIn(), options);
    assert.ok((await generateText({ ...chat.settings, prompt: "Hi.", tools })).text);
    assert.equal(chat.errors.length, 1);
    assert.match(chat.errors[0]?.message ?? "", message);
  }
});

it("a failure after the reply does not lose it", async (context) => {
  const chat = new Chat(scripted([{ type: "text", text: "Here it is." }]));
  const fetched = context.mock.method(globalThis, "fetch");
  fetched.mock.mockImplementationOnce(async () => new Response("Bad gateway", { status: 502 }), 1);
  assert.equal((await chat.say(user("Hi."))).text, "Here it is.");
  assert.equal((chat.errors[0] as EverwasError).status, 502);
});

it("callbacks that throw do not break the call", async (context) => {
  const warn = context.mock.method(console, "warn", () => {});
  const chat = new Chat(standIn(), {
    onEvent: () => assert.fail("A bug."),
    onError: async () => assert.fail("Another."),
  });
  await chat.say(user("Hi."));
  assert.equal(roles(await chat.log()), "user assistant");
  assert.equal(warn.mock.callCount(), 2);
});

// A chat message in any provider's format, as text, pictures and the names of other attachments.

import { Chip, LongText, html } from "./ui.js";

const DATA_URL = /(data:[\w.+/-]*(?:;[\w.+=-]+)*;base64,[\w+/=-]*)/;
const BINARY_FIELDS = ["data", "bytes", "image", "file_data", "result"];
const SEALED_FIELDS = ["signature", "encrypted_content", "redactedContent"];
// How each kind of picture begins in base64.
const PICTURES = Object.entries({ png: /^iVBORw0KGgo/, jpeg: /^\/9j\//, gif: /^R0lGOD/, webp: /^UklGR.{6}XRUJQ/ });

function attachment(encoded, name) {
  const [, type, data] = encoded.match(/^(?:data:([^;]*)[^,]*,)?(.*)$/s);
  const [picture] = PICTURES.find(([, start]) => start.test(data)) ?? [];
  if (picture) return html`<img class="picture" alt=${name ?? "Attached image"} src="data:image/${picture};base64,${data}" />`;
  return html`<${Chip} icon="paperclip">${name ?? (type || "attachment")}, ${Math.ceil((data.length * 3) / 4000).toLocaleString()} kB<//>`;
}

/** Strings and attachments. A part that is neither is shown as JSON. */
function pieces(part) {
  if (typeof part === "string") return part.split(DATA_URL).map((each, n) => (n % 2 ? attachment(each) : each));
  if (Array.isArray(part)) return part.flatMap(pieces);
  const { name: tool, arguments: given } = part?.function ?? part ?? {};
  if (tool && typeof given === "string") return pieces(`${tool}(${given})`);
  const inner = part?.text ?? part?.thinking ?? part?.content ?? part?.parts ?? part?.output ?? part?.toolResult?.content;
  if (inner) return pieces(inner);
  const files = [];
  const names = {};
  const json = JSON.stringify(part, (field, value) => {
    if (typeof value !== "string") return value;
    names[field] = value;
    if (SEALED_FIELDS.includes(field)) return undefined;
    const binary = BINARY_FIELDS.includes(field) && value.length >= 32 && !/[^\w+/=\r\n-]/.test(value);
    const [url] = value.match(DATA_URL) ?? [];
    if (binary || url) files.push(url ?? value);
    return binary ? "…" : value.replace(new RegExp(DATA_URL, "g"), "…");
  });
  const isTool = /tool|function/i.test(part?.type ?? Object.keys(part ?? {})[0]);
  const name = names.filename ?? names.title ?? names.media_type ?? names.mediaType ?? names.format;
  return [(isTool || !files.length) && json, ...files.map((each) => attachment(each, name))];
}

export function Message({ message }) {
  const { content, parts, tool_calls, function_call } = message;
  const known = [content ?? parts, tool_calls, function_call].filter((each) => each !== undefined && each !== null);
  return pieces(known.length ? known : message)
    .filter(Boolean)
    .map((each) => (typeof each === "string" ? html`<${LongText} text=${each} length=${4000} />` : each));
}

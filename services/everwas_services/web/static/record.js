// One record in full. For a memory, also its history and links.

import { get, path, post, send } from "./api.js";
import { EditMemory } from "./editing.js";
import { go, here, link, useLoad } from "./state.js";
import { day, firstDay, hasEnded, moment } from "./time.js";
import { act } from "./toast.js";
import { Chip, Dialog, Facts, Loaded, LongText, WriteButton, count, html, scopeLabel, shorten, words } from "./ui.js";
import { useState } from "./vendor/hooks.js";

const bringBack = (id) => post(path`memories/${id}/restore`);
export const restore = (id) => act(() => bringBack(id), "Restored.");
export const remove = (id) => act(() => send("DELETE", path`memories/${id}`), "Deleted.", () => bringBack(id));

export function Marks({ memory, categories }) {
  const category = categories.find(({ scope, name }) => scope === memory.scope && name === memory.category);
  const importance = `Importance ${memory.importance} of 5`;
  return html`${memory.category && html`<${Chip} tone="accent" icon=${category?.icon ?? "tag"}>${memory.category}<//>`}
    <${Chip}>${words(memory.kind)}<//>
    <span class="importance" role="img" aria-label=${importance} title=${importance}>
      ${[1, 2, 3, 4, 5].map((level) => html`<i class=${level <= memory.importance ? "on" : ""} />`)}
    </span>
    ${memory.pinned && html`<${Chip} icon="pin">pinned<//>`}
    ${memory.valid_to && html`<${Chip} tone="warning">held until ${day(memory.valid_to)}<//>`}
    ${memory.archived_at && html`<${Chip} tone="warning">archived<//>`}
    ${memory.retracted_at && html`<${Chip} tone="danger">deleted<//>`}`;
}

async function load(id) {
  const [record] = (await post("records/fetch", { ids: [id] })).records;
  if (record.type !== "memory") return { record };
  const [history, { links }] = await Promise.all([get(path`memories/${id}/history`), get(path`memories/${id}/links`)]);
  const shown = links.filter(({ type }) => type !== "coexists").slice(0, 500);
  const ids = shown.map(({ source, target }) => (source === id ? target : source));
  const { records } = ids.length ? await post("records/fetch", { ids }) : { records: [] };
  return { record, history, links: shown.map((each, n) => ({ ...each, other: records.find((it) => it.id === ids[n]) })) };
}

export function RecordSheet({ id, categories = [] }) {
  const loaded = useLoad(() => load(id), [id]);
  const type = loaded.data?.record.type ?? "record";
  return html`<${Dialog} sheet title=${type[0].toUpperCase() + type.slice(1)} onClose=${() => go({ id: "" })}>
    <${Loaded} from=${loaded}>
      ${({ record, history, links }) => html`<p class="text large" dir="auto">${record.text}</p>
        ${history && html`<div class="marks"><${Marks} memory=${record} categories=${categories} /></div>`}
        <div class="row">
          ${history && html`<${Actions} memory=${record} />`}
          ${!record.retracted_at && record.type !== "code" &&
          html`<a class="button" href=${link({ view: "map", around: record.duplicate_of ?? id })}>Show on the map</a>`}
        </div>
        ${history && html`<${Claims} memory=${history.chain.find((each) => each.id === id) ?? {}} />`}
        <${Source} record=${record} />
        ${history && html`<${History} id=${id} ...${history} /><${Links} id=${id} links=${links} />`}`}
    <//>
  <//>`;
}

/** All of a scope's categories, or none if they cannot be had. */
export const categoriesOf = (scope) => get("categories", { scope, limit: 1000 }).then((page) => page.categories, () => []);

function Actions({ memory }) {
  const { id, scope } = memory;
  const [categories, setEditing] = useState();
  const edit = () => categoriesOf(scope).then(setEditing);
  const button = (icon, label, onClick) => html`<${WriteButton} icon=${icon} onClick=${onClick}>${label}<//>`;
  const reinstate = () => act(() => post(path`records/${id}/reinstate`), "Reinstated.");
  if (memory.retracted_at || memory.archived_at) return button("undo-2", "Restore", () => restore(id));
  return html`${button("pencil", "Edit", edit)}${button("trash-2", "Delete", () => remove(id))}
    ${hasEnded(memory) && button("undo-2", "It still holds", reinstate)}
    ${categories && html`<${EditMemory} memory=${memory} categories=${categories} onClose=${() => setEditing()} />`}`;
}

function Source({ record }) {
  const { scope, session, document_id: document } = record;
  const facts = {
    Author: record.author,
    Scope: scopeLabel(scope),
    Session: session && html`<a href=${link({ view: "sources", tab: "sessions", id: session, in: scope })}>${session}</a>`,
    Document: document && html`<a href=${link({ view: "sources", id: document })}>${record.title || record.source_id}</a>`,
    "Source id": record.source_id,
    Said: record.type === "message" && moment(record.valid_from, record.utc_offset),
    "Holds from": record.type !== "message" && firstDay(record),
    "Ended because": record.reason,
    Weakened: record.weakened,
    Stored: moment(record.recorded_at),
    Recalled: record.type === "memory" && count(record.access_count, "time"),
    Tags: record.tags.join(", "),
    Metadata: Object.keys(record.metadata).length > 0 && JSON.stringify(record.metadata),
    Id: html`<code>${record.id}</code>`,
  };
  return html`<h3>Source</h3><${Facts} of=${facts} />`;
}

const Timeline = ({ label, entries }) =>
  html`<h3>${label}</h3>
    <ol class="timeline" aria-label=${label}>
      ${entries.map(([when, what]) => html`<li><small>${when}</small><div class="text" dir="auto">${what}</div></li>`)}
    </ol>`;

const linked = (record) => html`<a href=${here({ id: record.id })}>${shorten(record.text, 200)}</a>`;

function Claims({ memory: { claims = [], retracted_at } }) {
  const reinstate = (id) => () => act(() => post(path`records/${id}/reinstate`), "Reinstated.");
  const entry = ({ id, text, valid_from, valid_to, ended }) => [
    `${day(valid_from)} – ${valid_to ? day(valid_to) : "now"}`,
    html`${text} ${ended && !retracted_at && html`<${WriteButton} icon="undo-2" onClick=${reinstate(id)}>This part holds<//>`}`,
  ];
  return claims.length > 0 && html`<${Timeline} label="Claims" entries=${claims.map(entry)} />`;
}

function History({ id, chain, versions, duplicates }) {
  const span = (each) => `${firstDay(each)} – ${each.valid_to ? day(each.valid_to) : "now"}`;
  const fields = ["text", "kind", "category", "importance", "pinned", "valid_to", "archived_at", "confirmed", "tags"];
  function version(each, n) {
    const differs = (name) => JSON.stringify(each[name]) !== JSON.stringify(versions[n - 1][name]);
    const note = n ? fields.filter(differs).map(words).join(", ") : "added";
    return [`${moment(each.recorded_at)} · ${note || "revised"}`, html`<${LongText} text=${each.text} length=${400} />`];
  }
  return html`${chain.length > 1 &&
    html`<${Timeline} label="Over time" entries=${chain.map((each) => [span(each), each.id === id ? each.text : linked(each)])} />`}
    <${Timeline} label="Versions" entries=${versions.map(version)} />
    ${duplicates.length > 0 &&
    html`<${Timeline} label="Said again" entries=${duplicates.map((each) => [firstDay(each), linked(each)])} />`}`;
}

function Links({ id, links }) {
  const told = ({ type, source }) => (source === id ? `This ${words(type)}` : `${words(type)} this`);
  if (!links.length) return html`<h3>Links</h3><p class="muted">It has none.</p>`;
  return html`<${Timeline} label="Links" entries=${links.map((each) => [`${told(each)} · by ${each.by}`, linked(each.other)])} />`;
}

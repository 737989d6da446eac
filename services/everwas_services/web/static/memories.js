// The list of memories.

import { access, get, post } from "./api.js";
import { Categories } from "./categories.js";
import { Conflicts } from "./conflicts.js";
import { AddMemory, KINDS, MergeMemories } from "./editing.js";
import { Marks, RecordSheet, remove, restore } from "./record.js";
import { go, here, link, useEvent, useLoad, usePages } from "./state.js";
import { firstDay, hasEnded } from "./time.js";
import { Button, Empty, Loaded, Options, Steady, Tabs, WriteButton, count, html, scopeLabel, shorten, words } from "./ui.js";
import { useState } from "./vendor/hooks.js";

const PAGE = 25;
const STATES = [["", "Current"], ["include_retired", "With retired"], ["archived", "Archived"], ["deleted", "Deleted"]];

export function Memories({ at }) {
  const { scope, id } = at;
  const categories = useLoad(() => get("categories", { scope, limit: 1000 }), [scope, at.tab]);
  const conflicts = usePages((cursor) => get("conflicts", { scope, cursor, limit: PAGE }), [scope]);
  const open = conflicts.data?.conflicts.length;
  const tabs = { "": "All", conflicts: `Conflicts${open ? ` (${open}${conflicts.next ? "+" : ""})` : ""}`, categories: "Categories" };
  const known = categories.data?.categories ?? [];
  const views = new Map([
    ["conflicts", html`<${Conflicts} from=${conflicts} />`],
    ["categories", html`<${Categories} at=${at} />`],
  ]);
  return html`<${Tabs} tabs=${tabs} chosen=${at.tab ?? ""} />
    ${views.get(at.tab) ?? html`<${List} at=${at} categories=${known} />`}
    ${id && html`<${RecordSheet} key=${id} id=${id} categories=${known} />`}`;
}

/** A search lists the best hits first, and then every other memory that has all its words. */
async function load({ scope, q, kind, category, state }, cursor) {
  const list = (more) => get("memories", { scope, kind, category, ...(state && { [state]: true }), ...more });
  if (!q?.trim()) return list({ cursor, limit: PAGE });
  const filters = { scope, category, kinds: kind && [kind], include_retired: state === "include_retired" };
  // A trace is a search that does not strengthen what it finds. No search finds what is deleted or archived.
  const search = { query: q, types: ["memory"], limit: 100, ...filters };
  const hits = ["deleted", "archived"].includes(state) ? [] : (await post("search/trace", search)).hits;
  const found = new Map(hits.map((hit) => [hit.id, hit]));
  const end = (cursor ?? 0) + PAGE;
  for (let next; found.size <= end && next !== null; ) {
    const page = await list({ containing: q.slice(0, 1000), cursor: next, limit: 200 });
    for (const memory of page.memories) found.set(memory.id, memory);
    next = page.next_cursor;
  }
  return { memories: [...found.values()].slice(end - PAGE, end), next_cursor: found.size > end && end };
}

function List({ at, categories }) {
  const { scope, q, kind, category, state } = at;
  const pages = usePages((cursor) => load(at, cursor), [scope, q, kind, category, state]);
  const [picked, setPicked] = useState([]);
  // What is selected may just have been deleted or edited.
  useEvent("changed", () => setPicked([]));
  const [dialog, setDialog] = useState();
  const close = () => setDialog();
  const toggle = (memory) =>
    setPicked(picked.some(({ id }) => id === memory.id) ? picked.filter(({ id }) => id !== memory.id) : [...picked, memory]);
  // The address may name what is no longer on offer. The filter must still show it, as it still applies.
  function filter(name, label, options) {
    const gone = at[name] && !options.some(([value]) => value === at[name]);
    return html`<select aria-label=${label} onChange=${(event) => go({ [name]: event.target.value })}>
      <${Options} options=${gone ? [...options, at[name]] : options} chosen=${at[name]} />
    </select>`;
  }
  function search(event) {
    event.preventDefault();
    go({ q: event.target.q.value });
  }
  const row = (memory) =>
    html`<${Row} key=${memory.id} memory=${memory} categories=${categories} withScope=${!scope}
      picked=${picked.some(({ id }) => id === memory.id)} onPick=${() => toggle(memory)} />`;
  const nothing =
    q || kind || category || state
      ? html`<${Empty} icon="search-x" title="No memory matches">Try other words, or <a href=${link({})}>clear the filters</a>.<//>`
      : html`<${Empty} icon="sprout" title="Nothing is remembered here yet">
          Add a memory, or connect a coding agent with <code>everwas connect all</code>.
        <//>`;

  return html`<div class="row">
      <form role="search" class="grows" onSubmit=${search}>
        <input name="q" type="search" aria-label="Search memories" placeholder="Search memories" key=${q} defaultValue=${q}
          autofocus=${Boolean(q)} onInput=${(event) => event.target.value || go({ q: "" })} />
      </form>
      ${filter("kind", "Kind", [["", "Any kind"], ...KINDS.map((each) => [each, words(each)])])}
      ${filter("category", "Category", [["", "Any category"], ...new Map(categories.map(({ name }) => [name, name]))])}
      ${filter("state", "State", STATES)}
      <${WriteButton} icon="plus" class="primary" onClick=${() => setDialog("add")}>Add<//>
    </div>
    <${Loaded} from=${pages}>
      ${({ memories }) =>
        memories.length ? html`<${Steady} tag="ul" class="card list" aria-label="Memories" items=${memories}>${row}<//>` : nothing}
    <//>
    ${picked.length > 0 &&
    html`<div class="picked card row">
      <span class="grows">${count(picked.length, "memory", "memories")} selected</span>
      <${Button} icon="merge" class="primary" disabled=${picked.length < 2} onClick=${() => setDialog("merge")}>Merge<//>
      <${Button} onClick=${() => setPicked([])}>Clear<//>
    </div>`}
    ${dialog === "add" && html`<${AddMemory} scope=${scope} categories=${categories} onClose=${close} />`}
    ${dialog === "merge" && html`<${MergeMemories} memories=${picked} onClose=${close} />`}`;
}

function Row({ memory, categories, withScope, picked, onPick }) {
  const { id, text } = memory;
  const hidden = memory.retracted_at || memory.archived_at;
  return html`<li class=${hidden || hasEnded(memory) ? "faded" : ""}>
    <input type="checkbox" aria-label="Select: ${shorten(text, 60)}" checked=${picked} onChange=${onPick}
      disabled=${Boolean(access.read_only || hidden || memory.valid_to)} />
    <div class="grows">
      <a class="text" dir="auto" href=${here({ id })}>${shorten(text, 400)}</a>
      <div class="marks">
        <${Marks} memory=${memory} categories=${categories} />
        <small>${[withScope && scopeLabel(memory.scope), memory.author, firstDay(memory)].filter(Boolean).join(" · ")}</small>
      </div>
    </div>
    ${hidden
      ? html`<${WriteButton} icon="undo-2" onClick=${() => restore(id)}>Restore<//>`
      : html`<${WriteButton} icon="trash-2" class="quiet" aria-label="Delete" title="Delete" onClick=${() => remove(id)} />`}
  </li>`;
}

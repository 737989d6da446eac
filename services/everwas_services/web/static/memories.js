// The list of memories.

import { get, path, post, send } from "./api.js";
import { Categories } from "./categories.js";
import { Conflicts } from "./conflicts.js";
import { AddMemory, KINDS, MergeMemories } from "./editing.js";
import { Marks, RecordSheet } from "./record.js";
import { act, go, here, useEvent, useLoad, usePages } from "./state.js";
import { Button, Empty, Loaded, Options, Tabs, count, day, hasEnded, html, shorten, words } from "./ui.js";
import { useState } from "./vendor/hooks.js";

const PAGE = 25;
const STATES = [["", "Current"], ["include_retired", "With retired"], ["archived", "Archived"], ["deleted", "Deleted"]];

export function Memories({ at }) {
  const { scope, id } = at;
  const categories = useLoad(() => get("categories", { scope, limit: 1000 }), [scope]);
  const conflicts = usePages((cursor) => get("conflicts", { scope, cursor, limit: PAGE }), [scope]);
  const open = conflicts.data?.conflicts.length;
  const tabs = { "": "All", conflicts: `Conflicts${open ? ` (${open}${conflicts.next ? "+" : ""})` : ""}`, categories: "Categories" };
  const known = categories.data?.categories ?? [];
  const views = new Map([
    ["conflicts", html`<${Conflicts} from=${conflicts} />`],
    ["categories", html`<${Categories} from=${categories} scope=${scope} />`],
  ]);
  return html`<${Tabs} tabs=${tabs} chosen=${at.tab ?? ""} />
    ${views.get(at.tab) ?? html`<${List} at=${at} categories=${known} />`}
    ${id && html`<${RecordSheet} key=${id} id=${id} categories=${known} />`}`;
}

async function load({ scope, q, kind, category, state }, cursor) {
  if (!q?.trim()) return get("memories", { scope, kind, category, cursor, limit: PAGE, ...(state && { [state]: true }) });
  const filters = { scope, category, kinds: kind && [kind], include_retired: state === "include_retired" };
  // A trace is a search that does not strengthen what it finds.
  const { pack } = await post("search/trace", { query: q, types: ["memory"], limit: PAGE, max_tokens: 1e6, ...filters });
  return { memories: pack.hits };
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
  const filter = (name, label, options) =>
    html`<select aria-label=${label} onChange=${(event) => go({ [name]: event.target.value })}>
      <${Options} options=${options} chosen=${at[name]} />
    </select>`;
  function search(event) {
    event.preventDefault();
    go({ q: event.target.q.value, state: state === "include_retired" ? state : "" });
  }
  const row = (memory) =>
    html`<${Row} key=${memory.id} memory=${memory} categories=${categories} withScope=${!scope}
      picked=${picked.some(({ id }) => id === memory.id)} onPick=${() => toggle(memory)} />`;
  const nothing =
    q || kind || category || state
      ? html`<${Empty} icon="search-x" title="No memory matches">Try other words, or fewer filters.<//>`
      : html`<${Empty} icon="sprout" title="Nothing is remembered here yet">
          Add a memory, or connect a coding agent with <code>everwas connect all</code>.
        <//>`;

  return html`<div class="row">
      <form role="search" class="grows" onSubmit=${search}>
        <input name="q" type="search" aria-label="Search memories" placeholder="Search memories" key=${q} defaultValue=${q}
          autofocus=${Boolean(q)} onInput=${(event) => event.target.value || go({ q: "" })} />
      </form>
      ${filter("kind", "Kind", [["", "Any kind"], ...KINDS.map((each) => [each, words(each)])])}
      ${filter("category", "Category", [["", "Any category"], ...new Set(categories.map((each) => each.name))])}
      ${filter("state", "State", q ? STATES.slice(0, 2) : STATES)}
      <${Button} icon="plus" class="primary" onClick=${() => setDialog("add")}>Add<//>
    </div>
    <${Loaded} from=${pages}>
      ${({ memories }) => (memories.length ? html`<ul class="card list" aria-label="Memories">${memories.map(row)}</ul>` : nothing)}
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
  const restore = () => post(path`memories/${id}/restore`);
  const remove = () => act(() => send("DELETE", path`memories/${id}`), "Deleted.", restore);
  const hidden = memory.retracted_at || memory.archived_at;
  return html`<li class=${hidden || hasEnded(memory) ? "faded" : ""}>
    <input type="checkbox" aria-label="Select: ${shorten(text, 60)}" checked=${picked} onChange=${onPick}
      disabled=${Boolean(hidden || memory.valid_to)} />
    <div class="grows">
      <a class="text" dir="auto" href=${here({ id })}>${shorten(text, 400)}</a>
      <div class="marks">
        <${Marks} memory=${memory} categories=${categories} />
        <small>${[withScope && memory.scope, memory.author, day(memory.valid_from)].filter(Boolean).join(" · ")}</small>
      </div>
    </div>
    ${hidden
      ? html`<${Button} icon="undo-2" onClick=${() => act(restore, "Restored.")}>Restore<//>`
      : html`<${Button} icon="trash-2" class="quiet" aria-label="Delete" title="Delete" onClick=${remove} />`}
  </li>`;
}

// Adding, correcting and merging memories.

import { path, post, send } from "./api.js";
import { changed, toast } from "./state.js";
import { Dialog, Field, Form, Options, count, html, words } from "./ui.js";
import { useState } from "./vendor/hooks.js";

export const KINDS = [
  ...["fact", "preference", "decision", "outcome", "event", "observation", "hypothesis", "note"],
  ...["session_summary", "conversation_turn", "milestone", "problem", "emotional"],
];

function Particulars({ memory, scope, categories }) {
  const names = categories.filter((each) => each.scope === scope).map((each) => each.name);
  const kinds = KINDS.map((each) => [each, words(each)]);
  return html`<${Field} label="Text">
      <textarea name="text" dir="auto" rows="4" required autofocus defaultValue=${memory?.text} />
    <//>
    <div class="fields">
      <${Field} label="Kind">
        <select name="kind"><${Options} options=${memory ? kinds : [["", "Detect it"], ...kinds]} chosen=${memory?.kind} /></select>
      <//>
      <${Field} label="Category">
        <select name="category">
          <${Options} options=${[["", memory ? "None" : "Best fit"], ...names]} chosen=${memory?.category} />
        </select>
      <//>
      <${Field} label="Importance">
        <input name="importance" type="number" min="1" max="5" required defaultValue=${memory?.importance ?? 3} />
      <//>
    </div>
    <label class="row"><input name="pinned" type="checkbox" defaultChecked=${memory?.pinned} />Pin it for every new session</label>`;
}

const typed = (fields) => ({ ...fields, importance: Number(fields.importance), pinned: Boolean(fields.pinned) });

function report(done, { outcome, retired, conflicts }) {
  const notes = [
    outcome === "duplicate" ? "That was already remembered." : done,
    retired.length && `It replaces ${count(retired.length, "older memory", "older memories")}.`,
    conflicts.length && "It may contradict another: see Conflicts.",
  ];
  toast(notes.filter(Boolean).join(" "));
  changed();
}

export function AddMemory({ scope: shown, categories, onClose }) {
  const [scope, setScope] = useState(shown ?? "default");
  async function add(fields) {
    report("Remembered.", await post("memories", typed(fields)));
    onClose();
  }
  return html`<${Dialog} title="Add a memory" onClose=${onClose}>
    <${Form} action="Remember" onSubmit=${add}>
      <${Particulars} scope=${scope} categories=${categories} />
      <div class="fields">
        <${Field} label="Scope"><input name="scope" required value=${scope} onInput=${(event) => setScope(event.target.value)} /><//>
        <${Field} label="When it was said" hint="By default, now."><input name="occurred_at" type="date" /><//>
      </div>
    <//>
  <//>`;
}

export function EditMemory({ memory, categories, onClose }) {
  async function save(fields) {
    // A text area turns every kind of line break into one.
    const stored = { ...memory, text: memory.text.replace(/\r\n?/g, "\n") };
    const wanted = Object.entries({ ...typed(fields), category: fields.category || null });
    const changes = wanted.filter(([name, value]) => value !== stored[name]);
    if (changes.length) report("Saved.", await send("PATCH", path`memories/${memory.id}`, Object.fromEntries(changes)));
    onClose();
  }
  return html`<${Dialog} title="Correct this memory" onClose=${onClose}>
    <p class="muted">Its old version is kept. If something has changed since it was true, add a new memory instead.</p>
    <${Form} action="Save" onSubmit=${save}>
      <${Particulars} memory=${memory} scope=${memory.scope} categories=${categories} />
    <//>
  <//>`;
}

export function MergeMemories({ memories, onClose }) {
  const joined = memories.map((each) => each.text.trim()).join(" ");
  async function merge({ text }) {
    report("Merged.", await post("memories/merge", { ids: memories.map((each) => each.id), text: text !== joined && text }));
    onClose();
  }
  return html`<${Dialog} title="Merge ${memories.length} memories" onClose=${onClose}>
    <${Form} action="Merge" onSubmit=${merge}>
      <${Field} label="Text" hint="The originals are deleted, and can be restored.">
        <textarea name="text" dir="auto" rows="6" required autofocus defaultValue=${joined} />
      <//>
    <//>
  <//>`;
}

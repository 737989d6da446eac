// Adding, correcting and merging memories.

import { path, post, send } from "./api.js";
import { changed, here, place } from "./state.js";
import { day, hasEnded } from "./time.js";
import { toast } from "./toast.js";
import { Dialog, Field, Form, Options, ScopeField, count, html, shorten, words, writeScope } from "./ui.js";
import { useState } from "./vendor/hooks.js";

export const KINDS = [
  ...["fact", "preference", "decision", "outcome", "event", "observation", "hypothesis", "note"],
  ...["session_summary", "conversation_turn", "milestone", "problem", "emotional"],
];

function Particulars({ memory, scope, categories }) {
  const names = categories.filter((each) => each.scope === scope).map((each) => each.name);
  if (memory?.category && !names.includes(memory.category)) names.push(memory.category);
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

/** Says all that became of a statement, since the list may not show it, or not as it was typed. */
function report(done, { memory, outcome, retired, outdated, conflicts, redacted, judged }) {
  const secrets = Object.values(redacted).reduce((sum, each) => sum + each, 0);
  const { scope = memory.scope, q, kind, category, state } = place();
  const filtered = q || (kind && kind !== memory.kind) || (category && category !== memory.category) || ["deleted", "archived"].includes(state);
  const why = memory.superseded_by ? "A later memory replaced it" : "It ended";
  const notes = [
    outcome === "duplicate" && `That was already remembered, as “${shorten(memory.text, 80)}”.`,
    secrets && `${count(secrets, "secret was", "secrets were")} redacted, so it reads “${shorten(memory.text, 160)}”.`,
    hasEnded(memory) && `${why} on ${day(memory.valid_to)}, so it is kept as history, under “With retired”.`,
    retired.length && `It replaces ${count(retired.length, "older memory", "older memories")}.`,
    ...outdated.map(({ text }) => `“${shorten(text, 80)}” no longer holds.`),
    conflicts.length && "It may contradict another: see Conflicts.",
    !judged && "It has yet to be compared with the others.",
    scope !== memory.scope ? `It is in the scope “${memory.scope}”.` : filtered && "The list's filters may hide it.",
  ].filter(Boolean);
  const open = notes.length > 0 && place().id !== memory.id && here({ id: memory.id });
  toast((outcome === "duplicate" ? notes : [done, ...notes]).join(" "), { open });
  changed();
}

export function AddMemory({ scope: shown, categories, onClose }) {
  const [scope, setScope] = useState(writeScope(shown));
  async function add(fields) {
    report("Remembered.", await post("memories", typed(fields)));
    onClose();
  }
  return html`<${Dialog} title="Add a memory" onClose=${onClose}>
    <${Form} action="Remember" onSubmit=${add}>
      <${Particulars} scope=${scope} categories=${categories} />
      <div class="fields">
        <${ScopeField} scope=${scope} onChange=${(event) => setScope(event.target.value)} />
        <${Field} label="When it was said" hint="By default, now."><input name="occurred_at" type="date" max="9999-12-30" /><//>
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

// The categories that memories are sorted into.

import { get, path, post, send } from "./api.js";
import { changed, here, link, useLoad } from "./state.js";
import { act } from "./toast.js";
import { Button, Dialog, Empty, Field, Form, Icon, Loaded, ScopeField, WriteButton, count, html, scopeLabel, writeScope } from "./ui.js";
import { useState } from "./vendor/hooks.js";

function Delete({ category: { id, name, memories }, onDone, onClose }) {
  const remove = () => send("DELETE", path`categories/${id}`).then(onDone);
  const confirm = () => act(remove, `Deleted “${name}”. Its memories are kept.`, () => post(path`categories/${id}/restore`));
  return html`<${Dialog} title="Delete “${name}”?" onClose=${onClose}>
    <p>It holds ${count(memories, "memory", "memories")}. Its memories are kept, unsorted.</p>
    <${Form} action="Delete" onSubmit=${confirm} more=${html`<${Button} onClick=${onClose}>Cancel<//>`} />
  <//>`;
}

/** `filter` is the category to which the list of memories is narrowed. It follows a change of name. */
function Edit({ category, filter, costly, onClose }) {
  const { id } = category;
  const [deleting, setDeleting] = useState(false);
  function done(name) {
    if (id && filter?.toLowerCase() === category.name.toLowerCase()) location.replace(here({ category: name }));
    onClose();
  }
  async function save({ sort, ...typed }) {
    const fields = { ...typed, name: typed.name.trim(), icon: typed.icon.trim() || null };
    const saved = await (id ? send("PATCH", path`categories/${id}`, fields) : post("categories", fields));
    if (costly ? sort : saved.description !== category.description) await post("categories/sort", { scope: saved.scope, which: "automatic" });
    changed();
    done(saved.name);
  }
  if (deleting) return html`<${Delete} category=${category} onDone=${() => done("")} onClose=${() => setDeleting(false)} />`;
  return html`<${Dialog} title=${id ? "Edit the category" : "Add a category"} onClose=${onClose}>
    <${Form} action="Save" onSubmit=${save} more=${id && html`<${Button} icon="trash-2" onClick=${() => setDeleting(true)}>Delete<//>`}>
      <div class="fields">
        <${Field} label="Name"><input name="name" required autofocus defaultValue=${category.name} /><//>
        <${Field} label="Icon" hint="A Lucide name, such as server."><input name="icon" defaultValue=${category.icon} /><//>
        ${!id && html`<${ScopeField} scope=${writeScope(category.scope)} />`}
      </div>
      <${Field} label="What belongs in it" hint="Memories are sorted by this, except those placed by hand.">
        <textarea name="description" rows="3" required defaultValue=${category.description} />
      <//>
      ${costly && html`<label class="row"><input name="sort" type="checkbox" />Sort the stored memories again, at one LLM call each</label>`}
    <//>
  <//>`;
}

/** The backlog is read first, so that once it is empty the counts are final. */
async function load(scope) {
  const { pending } = await get("status", { scope });
  return { pending, ...(await get("categories", { scope, limit: 1000 })) };
}

export function Categories({ at: { scope, category: filter } }) {
  const from = useLoad(() => load(scope), [scope], { busy: (data) => data.pending });
  const [editing, setEditing] = useState();
  const card = (each) =>
    html`<article class="card stack category" key=${each.id}>
      <div class="row">
        <span class="badge"><${Icon} name=${each.icon ?? "tag"} /></span>
        <h2 class="grows"><a href=${link({ scope: each.scope, category: each.name })}>${each.name}</a></h2>
        <${WriteButton} icon="pencil" class="quiet" aria-label="Edit ${each.name}" onClick=${() => setEditing(each)} />
      </div>
      <p class="text grows">${each.description}</p>
      <small>${count(each.memories, "memory", "memories")}${!scope && ` · ${scopeLabel(each.scope)}`}</small>
    </article>`;
  return html`<div class="row">
      <${WriteButton} icon="plus" class="primary" onClick=${() => setEditing({ scope })}>Add a category<//>
      ${from.data?.pending > 0 && html`<small>Work is under way, so the counts may still change.</small>`}
    </div>
    <${Loaded} from=${from}>
      ${({ categories }) =>
        categories.length
          ? html`<div class="cards">${categories.map(card)}</div>`
          : html`<${Empty} icon="tags" title="No categories yet">Describe one, and memories are sorted into it.<//>`}
    <//>
    ${editing && html`<${Edit} category=${editing} filter=${filter} costly=${from.data?.sorted_by_llm} onClose=${() => setEditing()} />`}`;
}

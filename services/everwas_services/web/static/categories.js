// The categories that memories are sorted into.

import { path, post, send } from "./api.js";
import { act, changed, link } from "./state.js";
import { Button, Dialog, Empty, Field, Form, Icon, Loaded, count, html } from "./ui.js";
import { useState } from "./vendor/hooks.js";

function Edit({ category, onClose }) {
  const { id } = category;
  async function save(fields) {
    if (id) {
      await send("PATCH", path`categories/${id}`, { ...fields, icon: fields.icon || null });
    } else {
      await post("categories", fields);
      await post("categories/sort", { scope: fields.scope });
    }
    changed();
    onClose();
  }
  const remove = () => act(() => send("DELETE", path`categories/${id}`), "Deleted. Its memories are kept.").then(onClose);
  return html`<${Dialog} title=${id ? "Edit the category" : "Add a category"} onClose=${onClose}>
    <${Form} action="Save" onSubmit=${save} more=${id && html`<${Button} icon="trash-2" onClick=${remove}>Delete<//>`}>
      <div class="fields">
        <${Field} label="Name"><input name="name" required autofocus defaultValue=${category.name} /><//>
        <${Field} label="Icon" hint="A Lucide name, such as server."><input name="icon" defaultValue=${category.icon} /><//>
        ${!id && html`<${Field} label="Scope"><input name="scope" required defaultValue=${category.scope ?? "default"} /><//>`}
      </div>
      <${Field} label="What belongs in it" hint="Memories are sorted by this.">
        <textarea name="description" rows="3" required defaultValue=${category.description} />
      <//>
    <//>
  <//>`;
}

export function Categories({ from, scope }) {
  const [editing, setEditing] = useState();
  const card = (each) =>
    html`<article class="card stack category" key=${each.id}>
      <div class="row">
        <span class="badge"><${Icon} name=${each.icon ?? "tag"} /></span>
        <h2 class="grows"><a href=${link({ scope: each.scope, category: each.name })}>${each.name}</a></h2>
        <${Button} icon="pencil" class="quiet" aria-label="Edit ${each.name}" onClick=${() => setEditing(each)} />
      </div>
      <p class="text grows">${each.description}</p>
      <small>${count(each.memories, "memory", "memories")}${!scope && ` · ${each.scope}`}</small>
    </article>`;
  return html`<div class="row"><${Button} icon="plus" class="primary" onClick=${() => setEditing({ scope })}>Add a category<//></div>
    <${Loaded} from=${from}>
      ${({ categories }) =>
        categories.length
          ? html`<div class="cards">${categories.map(card)}</div>`
          : html`<${Empty} icon="tags" title="No categories yet">Describe one, and memories are sorted into it.<//>`}
    <//>
    ${editing && html`<${Edit} category=${editing} onClose=${() => setEditing()} />`}`;
}

// What holds about someone, by topic. Each line leads to its source, and can be corrected, ended or deleted.

import { access, get, path, post } from "./api.js";
import { EditMemory } from "./editing.js";
import { RecordSheet, categoriesOf, remove } from "./record.js";
import { go, here, link, useLoad } from "./state.js";
import { firstDay } from "./time.js";
import { act, toast } from "./toast.js";
import { Button, Chip, Dialog, Empty, Field, Loaded, Steady, WriteButton, html, scopeLabel, shorten } from "./ui.js";
import { useState } from "./vendor/hooks.js";

const STANDINGS = { rule: "instruction", plan: "plan", event: "event" };

export function Profile({ at }) {
  const { scope, subject, as_of, id } = at;
  const loaded = useLoad(() => get("profile", { scope, subject, as_of, max_tokens: 100_000 }), [scope, subject, as_of]);
  const [dialog, setDialog] = useState();
  const close = () => setDialog();
  const open = (name, { source, scope: where }) =>
    Promise.all([get(path`memories/${source}`), categoriesOf(where)]).then(
      ([memory, categories]) => setDialog({ name, memory, categories }),
      (error) => toast(error.message, { failed: true }),
    );
  function choose(event) {
    event.preventDefault();
    go({ subject: event.target.subject.value.trim(), as_of: event.target.as_of.value });
  }
  const line = (claim) => html`<${Line} key=${claim.id} claim=${claim} withScope=${!scope} past=${Boolean(as_of)} open=${open} />`;
  const topic = ({ topic: name, claims }) =>
    html`<section class="stack topic" key=${name}>
      <h3>${name}</h3>
      <${Steady} tag="ul" class="card list" aria-label=${name} items=${claims}>${line}<//>
    </section>`;

  return html`<form class="row end" key=${`${subject} ${as_of}`} onSubmit=${choose}>
      <div class="grows">
        <${Field} label="About"><input name="subject" type="search" maxlength="256" placeholder="You (${access.name})" defaultValue=${subject} /><//>
      </div>
      <${Field} label="As of"><input name="as_of" type="date" max="9999-12-30" defaultValue=${as_of} /><//>
      <button class="primary">Show</button>
    </form>
    <${Loaded} from=${loaded}>
      ${({ topics, truncated, subject: name }) =>
        topics.length
          ? [topics.map(topic), truncated && html`<p class="muted">There is more. Search the memories, or choose one scope.</p>`]
          : html`<${Empty} icon="user-round" title="Nothing is known of ${shorten(name, 60)} here">
              What people say of themselves in chats and memories, and what others say of their name, appears here.
            <//>`}
    <//>
    ${dialog?.name === "correct" && html`<${EditMemory} memory=${dialog.memory} categories=${dialog.categories} onClose=${close} />`}
    ${dialog?.name === "delete" &&
    html`<${DeleteWhole} memory=${dialog.memory} onCorrect=${() => setDialog({ ...dialog, name: "correct" })} onClose=${close} />`}
    ${id && html`<${RecordSheet} key=${id} id=${id} />`}`;
}

function Line({ claim, withScope, past, open }) {
  const { id, text, source, turn, session } = claim;
  const end = () => act(() => post(path`memories/${id}/invalidate`, {}), "Ended.", () => post(path`records/${id}/reinstate`));
  const button = (icon, label, title, onClick) =>
    html`<${WriteButton} icon=${icon} class="quiet" aria-label=${label} title=${title} onClick=${onClick} />`;
  const inSession = html`in <a href=${link({ view: "sources", tab: "sessions", id: session, in: claim.session_scope })}>${shorten(session ?? "", 40)}</a>`;
  return html`<li>
    <div class="grows">
      <p class="text" dir="auto">${shorten(text, 600)}</p>
      <div class="marks">
        <small>
          ${firstDay(claim)} · ${claim.author} · <a href=${here({ id: source })}>${id === source ? "memory" : "part of a memory"}</a>
          ${turn && html` from <a href=${here({ id: turn })}>a turn</a>`} ${session && inSession}
          ${withScope && ` · ${scopeLabel(claim.scope)}`}
        </small>
        ${STANDINGS[claim.standing] && html`<${Chip} tone=${claim.standing === "rule" ? "accent" : ""}>${STANDINGS[claim.standing]}<//>`}
        ${claim.parties.map((each) => html`<${Chip} icon="user-round">${each}<//>`)}
      </div>
    </div>
    ${button("pencil", "Correct", "Correct it", () => open("correct", claim))}
    ${!past && button("calendar-x", "End", "It was true, and no longer is", end)}
    ${button("trash-2", "Delete", "Delete it", () => (id === source ? remove(id) : open("delete", claim)))}
  </li>`;
}

function DeleteWhole({ memory, onCorrect, onClose }) {
  return html`<${Dialog} title="Delete the whole memory?" onClose=${onClose}>
    <p class="muted">This line is part of a memory that says more. To lose only this line, correct the text instead.</p>
    <p class="side text" dir="auto">${shorten(memory.text, 2000)}</p>
    <div class="row">
      <${Button} class="primary" icon="pencil" onClick=${onCorrect}>Correct the text<//>
      <${Button} icon="trash-2" onClick=${() => (onClose(), remove(memory.id))}>Delete all of it<//>
    </div>
  <//>`;
}

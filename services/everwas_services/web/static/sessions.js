// Chats, with their checkpoints.

import { get, path, post } from "./api.js";
import { Message } from "./messages.js";
import { go, here, useLoad, usePages } from "./state.js";
import { moment } from "./time.js";
import { Chip, Dialog, Empty, Facts, Loaded, Table, count, html } from "./ui.js";

export function Sessions({ at }) {
  const { scope, id } = at;
  const pages = usePages((cursor) => get("sessions", { scope, cursor, limit: 25 }), [scope], { follow: true });
  const row = (each) => [
    html`<a href=${here({ id: each.id, in: each.scope })}>${each.id}</a>`,
    ...[each.scope, each.messages.toLocaleString(), moment(each.active_at)],
    html`<${Chip} tone=${each.undistilled ? "warning" : "accent"}>${each.undistilled ? "not yet distilled" : "distilled"}<//>`,
  ];
  return html`<${Loaded} from=${pages}>
      ${({ sessions }) =>
        sessions.length
          ? html`<${Table} label="Sessions" columns=${["Session", "Scope", "Messages", "Last active", "State"]} rows=${sessions.map(row)} />`
          : html`<${Empty} icon="messages-square" title="No sessions yet">Chats from the API, middleware and hooks appear here.<//>`}
    <//>
    ${id && html`<${Session} key=${id} id=${id} scope=${at.in ?? scope} />`}`;
}

/** A message's record says when it was said. */
async function loadMessages(session, scope, cursor) {
  const page = await get(path`sessions/${session}/messages`, { scope, cursor, limit: 50 });
  const ids = page.entries.map((each) => each.id);
  return { ...page, ...(ids.length && (await post("records/fetch", { ids }))) };
}

function Session({ id, scope }) {
  const snapshot = useLoad(() => get(path`sessions/${id}/snapshot`, { scope }), [id, scope]);
  const log = usePages((cursor) => loadMessages(id, scope, cursor), [id, scope]);
  const checkpoint = ({ created_at, through, by, summary }) =>
    html`<li><small>${moment(created_at)} · up to message ${through + 1} · by ${by}</small><p class="text" dir="auto">${summary}</p></li>`;
  return html`<${Dialog} sheet title=${id} onClose=${() => go({ id: "", in: "" })}>
    <${Loaded} from=${snapshot}>
      ${({ session, tokens, checkpoints }) => html`<${Facts}
          of=${{ Scope: session.scope, Format: session.format, Began: moment(session.created_at), Prompt: count(tokens, "token") }} />
        <h3>Checkpoints</h3>
        ${checkpoints.length
          ? html`<ol class="timeline" aria-label="Checkpoints">${checkpoints.map(checkpoint)}</ol>`
          : html`<p class="muted">None. One is made when the chat outgrows its prompt.</p>`}
        <h3>Messages</h3>
        <${Loaded} from=${log}>
          ${({ messages, entries, records }) =>
            messages.map(
              (each, n) => html`<div class="side message" key=${entries[n].id}>
                <small>${entries[n].position + 1} · ${each.name ?? records[n].role} · ${moment(records[n].valid_from, records[n].utc_offset)}</small>
                <${Message} message=${each} />
              </div>`,
            )}
        <//>`}
    <//>
  <//>`;
}

// Records that may not both be true.

import { path, post } from "./api.js";
import { act, here } from "./state.js";
import { Button, Empty, Loaded, day, html, shorten } from "./ui.js";

function Conflict({ id, older, newer, reason }) {
  const keep = (which) => () => act(() => post(path`conflicts/${id}/resolve`, { keep: which }), "Settled.");
  const side = (which, record) =>
    html`<div class="stack side">
      <small>${which} · ${record.author} · ${day(record.valid_from)}</small>
      <a class="text grows" dir="auto" href=${here({ id: record.id })}>${shorten(record.text, 600)}</a>
      <${Button} icon="check" onClick=${keep(which)}>Keep the ${which}<//>
    </div>`;
  return html`<article class="card stack">
    <div class="columns">${side("older", older)}${side("newer", newer)}</div>
    <div class="row"><small class="grows">${reason}</small><${Button} onClick=${keep("both")}>Both are true<//></div>
  </article>`;
}

export const Conflicts = ({ from }) =>
  html`<${Loaded} from=${from}>
    ${({ conflicts }) =>
      conflicts.length
        ? conflicts.map((each) => html`<${Conflict} key=${each.id} ...${each} />`)
        : html`<${Empty} icon="handshake" title="No conflicts">When two memories may not both be true, they wait here for you.<//>`}
  <//>`;

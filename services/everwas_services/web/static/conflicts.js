// Records that may not both be true.

import { path, post } from "./api.js";
import { here } from "./state.js";
import { firstDay } from "./time.js";
import { act } from "./toast.js";
import { Empty, Loaded, Steady, WriteButton, html, shorten } from "./ui.js";

function Conflict({ id, older, newer, older_claim, newer_claim, reason }) {
  const keep = (which) => () => act(() => post(path`conflicts/${id}/resolve`, { keep: which }), "Settled.");
  const side = (which, record, claim) =>
    html`<div class="stack side">
      <small>${which} · ${record.author} · ${firstDay(record)}</small>
      <a class="text grows" dir="auto" href=${here({ id: record.id })}>${shorten((claim ?? record).text, 600)}</a>
      <${WriteButton} icon="check" onClick=${keep(which)}>Keep the ${which}<//>
    </div>`;
  return html`<article class="card stack">
    <div class="columns">${side("older", older, older_claim)}${side("newer", newer, newer_claim)}</div>
    <div class="row"><small class="grows">${reason}</small><${WriteButton} onClick=${keep("both")}>Both are true<//></div>
  </article>`;
}

export const Conflicts = ({ from }) =>
  html`<${Loaded} from=${from}>
    ${({ conflicts }) =>
      conflicts.length
        ? html`<${Steady} class="stack" items=${conflicts}>${(each) => html`<${Conflict} key=${each.id} ...${each} />`}<//>`
        : html`<${Empty} icon="handshake" title="No conflicts">When two memories may not both be true, they wait here for you.<//>`}
  <//>`;

// Where records come from: documents and their runs, code, and sessions.

import { get, path, post } from "./api.js";
import { Sessions } from "./sessions.js";
import { go, here, useLoad, usePages } from "./state.js";
import { moment } from "./time.js";
import { act } from "./toast.js";
import { Button, Chip, Dialog, Empty, Facts, Loaded, Table, Tabs, WriteButton, count, html } from "./ui.js";
import { useState } from "./vendor/hooks.js";

const PAGE = 25;
const CHUNKS = 200;
const TONES = { done: "accent", running: "warning", failed: "danger" };

export function Sources({ at }) {
  const tabs = { "": "Documents", runs: "Runs", code: "Code", sessions: "Sessions" };
  const View = new Map([["runs", Runs], ["code", Repositories], ["sessions", Sessions]]).get(at.tab) ?? Documents;
  return html`<${Status} scope=${at.scope} /><${Tabs} tabs=${tabs} chosen=${at.tab ?? ""} /><${View} at=${at} />`;
}

function Status({ scope }) {
  const status = useLoad(() => get("status", { scope }), [scope], { busy: (data) => data.pending, follow: true });
  const retry = () => act(() => post(`retry${scope ? path`?scope=${scope}` : ""}`), "Trying the failed work again.");
  return html`<${Loaded} from=${status}>
    ${(data) => html`<div class="figures">
        ${["records", "indexed", "entities", "facts", "pending"].map(
          (name) => html`<div class="card"><b>${data[name]?.toLocaleString() ?? "?"}</b> <small>${name}</small></div>`,
        )}
      </div>
      ${data.failed > 0 &&
      html`<div class="problem" role="alert">
        <span>${count(data.failed, "step")} failed. Nothing is lost. ${data.errors.join(" ")}</span>
        <${WriteButton} onClick=${retry}>Retry all<//>
      </div>`}`}
  <//>`;
}

function Documents({ at: { scope, id } }) {
  const pages = usePages((cursor) => get("documents", { scope, cursor, limit: PAGE }), [scope], { follow: true });
  const row = (each) => [
    html`<a dir="auto" href=${here({ id: each.id })}>${each.title || each.source_id}</a>`,
    ...[each.source_id, each.collection, each.scope, each.version, moment(each.recorded_at)],
  ];
  return html`<${Loaded} from=${pages}>
      ${({ documents }) =>
        documents.length
          ? html`<${Table} label="Documents" columns=${["Title", "Source", "Collection", "Scope", "Version", "Stored"]} rows=${documents.map(row)} />`
          : html`<${Empty} icon="files" title="No documents yet">Add some with <code>everwas ingest FOLDER</code>.<//>`}
    <//>
    ${id && html`<${Document} key=${id} id=${id} />`}`;
}

function Document({ id }) {
  const loaded = useLoad(() => get(path`documents/${id}`), [id]);
  const [most, setMost] = useState(CHUNKS);
  return html`<${Dialog} sheet title=${loaded.data?.title || "Document"} onClose=${() => go({ id: "" })}>
    <${Loaded} from=${loaded}>
      ${({ source_id, collection, author, url, tags, chunks, retracted_at }) => html`<${Facts}
          of=${{ Source: source_id, Collection: collection, Author: author, Address: url, Tags: tags.join(", "), Deleted: retracted_at && moment(retracted_at) }} />
        <h3>${count(chunks.length, "chunk")}</h3>
        ${chunks.slice(0, most).map(
          (each) => html`<div class="side"><small>${each.headings.join(" › ")}</small><p class="text" dir="auto">${each.text}</p></div>`,
        )}
        ${chunks.length > most && html`<${Button} onClick=${() => setMost(most + CHUNKS)}>Show more<//>`}`}
    <//>
  <//>`;
}

function Runs({ at: { scope } }) {
  const busy = ({ runs }) => runs.some((run) => run.status === "running");
  const pages = usePages((cursor) => get("runs", { scope, cursor, limit: PAGE }), [scope], { busy, follow: true });
  const row = (run) => [
    moment(run.created_at),
    run.collection,
    `${run.created} new, ${run.updated} updated, ${run.unchanged} unchanged${run.failed ? `, ${run.failed} failed` : ""}`,
    Object.entries(run.steps).map(([name, { done, total }]) => html`<div class="step">${name} ${done}/${total}</div>`),
    html`<${Chip} tone=${TONES[run.status]}>${run.status}<//>
      ${run.failures.map(({ source_id, cause }) => html`<p class="text failure"><b>${source_id}</b>: ${cause}</p>`)}
      ${run.failed > run.failures.length && html`<p class="muted failure">And ${(run.failed - run.failures.length).toLocaleString()} more.</p>`}
      ${run.errors.map((error) => !run.failures.some(({ cause }) => cause === error) && html`<p class="text failure">${error}</p>`)}
      ${run.failures.some((each) => !each.stored) && html`<p class="muted failure">Mend what could not be read, and ingest it again.</p>`}
      ${Object.values(run.steps).some((step) => step.failed) &&
      html`<${WriteButton} class="failure" onClick=${() => act(() => post(path`runs/${run.id}/retry`), "Trying it again.")}>Retry<//>`}`,
  ];
  return html`<${Loaded} from=${pages}>
    ${({ runs }) =>
      runs.length
        ? html`<${Table} label="Runs" columns=${["Began", "Collection", "Documents", "Chunks", "State"]} rows=${runs.map(row)} />`
        : html`<${Empty} icon="activity" title="No runs yet">Each ingestion appears here, with its progress and failures.<//>`}
  <//>`;
}

function Repositories({ at: { scope } }) {
  const busy = ({ repositories }) => repositories.some((each) => each.pending);
  const pages = usePages((cursor) => get("repositories", { scope, cursor, limit: PAGE }), [scope], { busy, follow: true });
  const state = ({ failed, pending, watched }) =>
    failed ? ["danger", `${failed} failed`] : pending ? ["warning", `${pending} pending`] : ["accent", watched ? "watched" : "indexed"];
  const row = (each) => [
    ...[each.name, each.scope, each.files.toLocaleString(), each.chunks.toLocaleString()],
    each.indexed_at ? moment(each.indexed_at) : "Not yet",
    html`<${Chip} tone=${state(each)[0]}>${state(each)[1]}<//>`,
  ];
  return html`<${Loaded} from=${pages}>
    ${({ repositories }) =>
      repositories.length
        ? html`<${Table} label="Repositories" columns=${["Repository", "Scope", "Files", "Chunks", "Matched its folder", "State"]} rows=${repositories.map(row)} />`
        : html`<${Empty} icon="code" title="No code is indexed">Add a repository with <code>everwas code index FOLDER</code>.<//>`}
  <//>`;
}

// Beside the map: its nodes as a list, which also serves the keyboard, and the one that is selected.

import { get } from "./api.js";
import { colour, group } from "./drawing.js";
import { here, link, useLoad } from "./state.js";
import { day } from "./time.js";
import { toast } from "./toast.js";
import { Button, Chip, Code, count, html, shorten, words } from "./ui.js";
import { useEffect, useRef, useState } from "./vendor/hooks.js";

/** A Cypher string. An imported id may hold anything, so all but the plainest characters are escaped. */
const quoted = (text) =>
  `'${text.replace(/[^\w .:/@-]/g, (each) => ({ "'": "\\'", "\\": "\\\\" })[each] ?? (each < " " ? JSON.stringify(each).slice(1, -1) : each))}'`;

const cypher = ({ id, kind, owner }) =>
  `MATCH (n:${kind === "entity" ? "Entity" : "Record"} {owner: ${quoted(owner)}, id: ${quoted(id)}})\nOPTIONAL MATCH p = (n)--()\nRETURN n, p LIMIT 100`;

const Node = ({ node, faded, note, onPick, children }) =>
  html`<li class=${faded ? "faded" : ""}>
    <button type="button" onClick=${() => onPick(node.id)}>
      <i style=${{ background: colour(group(node)) }} />
      <span dir="auto">${note && html`<small>${note}</small>`}${shorten(node.label, 90)}</span>
    </button>
    ${children}
  </li>`;

function Finder({ nodes, states, scope, onPick }) {
  const [text, setText] = useState("");
  const name = text.trim();
  const matching = nodes.filter((node) => node.label.toLowerCase().includes(name.toLowerCase())).sort((a, b) => b.degree - a.degree);
  const { data } = useLoad(async () => name && get("entities", { scope, name, include_retired: true, limit: 20 }), [name]);
  const named = data?.entities?.map((each) => ({ ...each, kind: "entity", label: each.name })) ?? [];
  const found = [...named, ...matching.filter((node) => !named.some(({ id }) => id === node.id)).slice(0, 100)];
  return html`<input type="search" aria-label="Find on the map" placeholder="Find a name" maxlength="200" onInput=${(event) => setText(event.target.value)} />
    <ul class="nodes" aria-label="On the map">
      ${found.map(
        (node) => html`<${Node} key=${node.id} node=${node} faded=${states.get(node.id) === "ended"} onPick=${onPick} />`,
      )}
    </ul>
    ${data && !found.length && html`<p class="muted">Nothing here has that name. A whole name finds any entity.</p>`}`;
}

function Selected({ node, nodes, edges, states, onPick }) {
  const heading = useRef();
  useEffect(() => heading.current.focus({ preventScroll: true }), []);
  const all = edges.filter((edge) => [edge.source, edge.target].includes(node.id));
  const shown = all.filter((edge) => states.get(edge.id) !== "unborn").sort((a, b) => a.kind.localeCompare(b.kind));
  function neighbour(edge) {
    const [outward, ended] = [edge.source === node.id, states.get(edge.id) === "ended"];
    const other = nodes.find(({ id }) => id === (outward ? edge.target : edge.source));
    const note = `${outward ? "→" : "←"} ${words(edge.label)}${ended ? ` · until ${day(edge.valid_to)}` : ""}`;
    return html`<${Node} key=${edge.id} node=${other} faded=${ended} note=${note} onPick=${onPick}>
      ${edge.record &&
      html`<small class="evidence">
        Since ${day(edge.valid_from)}, from ${edge.author}: <a dir="auto" href=${here({ id: edge.record })}>“${shorten(edge.evidence, 120)}”</a>
      </small>`}
    <//>`;
  }
  async function copy() {
    try {
      await navigator.clipboard.writeText(cypher(node));
      toast("Copied. Run `everwas browser`, and paste it there.");
    } catch {
      toast("The browser does not allow copying here. Select the text instead.", { failed: true });
    }
  }
  return html`<div class="row start">
      <h2 ref=${heading} tabindex="-1" class="grows text" dir="auto">${node.label}</h2>
      <${Button} icon="x" class="quiet" aria-label="Clear the selection" onClick=${() => onPick()} />
    </div>
    <div class="marks">
      <${Chip}>${words(node.type ?? node.kind)}<//><small>${count(node.degree, "connection")}</small>
      ${node.kind !== "entity" && html`<a href=${here({ id: node.id })}>Open</a>`}
      <a href=${link({ view: "map", around: node.id })}>Start from here</a>
    </div>
    <ul class="nodes" aria-label="Connections">${shown.map(neighbour)}</ul>
    ${all.length < node.degree && html`<${Button} icon="expand" onClick=${() => onPick(node.id)}>Load more<//>`}
    <h3>In Neo4j Browser</h3>
    <${Code} label="Cypher">${cypher(node)}<//>
    <${Button} icon="copy" onClick=${copy}>Copy the Cypher<//>`;
}

export function Selection(props) {
  const node = props.nodes.find(({ id }) => id === props.selected);
  return html`<aside class="card stack selection" aria-label="Selection">
    ${node ? html`<${Selected} key=${node.id} node=${node} ...${props} />` : html`<${Finder} ...${props} />`}
  </aside>`;
}

// What an agent would get for a query, and why.

import { post } from "./api.js";
import { RecordSheet } from "./record.js";
import { go, here, useLoad } from "./state.js";
import { endOfDay, firstDay, withOffset } from "./time.js";
import { Chip, Code, Empty, Field, Loaded, Options, Problem, count, html, shorten, words } from "./ui.js";
import { useEffect, useRef } from "./vendor/hooks.js";

const CHANNELS = {
  dense: ["#14b8a6", "Close in meaning"],
  dense_context: ["#84cc16", "Meaning, with the record before"],
  dense_period: ["#06b6d4", "Meaning, within the dates named"],
  keywords: ["#3b82f6", "Shares words"],
  keywords_context: ["#8b5cf6", "Words, with its neighbours"],
  about: ["#ec4899", "About something that the query names"],
  identifier: ["#ef4444", "The query names its id, source id or tag, or a version or hash in it"],
  graph: ["#f59e0b", "Reached through the graph"],
  fulltext: ["#f97316", "Neo4j's text index"],
};
const FACTORS = {
  identifier: "The query names one of its identifiers",
  parent: "Its session or document shares the query's words",
  period: "It is from the dates named",
  speaker: "The query asks about someone else",
  role: "The query is about the user, who did not say this",
  brevity: "It is a short message",
  strength: "Use, feedback and importance",
  turn: "The model that orders messages",
  passage: "The model that orders chunks",
};

const channel = (name) => CHANNELS[name] ?? ["#94a3b8"];
const swatch = (name) => html`<i class="swatch" style=${{ background: channel(name)[0] }} />`;

export function Retrieval({ at }) {
  const { scope, q, hops = "1", as_of, tokens = "2000", id } = at;
  const search = { query: q, scope, hops: Number(hops), max_tokens: Number(tokens) };
  const loaded = useLoad(async () => q && post("search/trace", { ...search, as_of: as_of && withOffset(endOfDay(as_of)) }), [search, as_of]);
  function submit(event) {
    event.preventDefault();
    const fields = Object.fromEntries(new FormData(event.currentTarget));
    if (here(fields) === location.hash && event.type === "submit") loaded.reload();
    go(fields);
  }
  const form = useRef();
  useEffect(() => {
    for (const [name, value] of Object.entries({ q, hops, as_of, tokens })) form.current[name].value = value ?? "";
  }, [q, hops, as_of, tokens]);
  const again = (event) => event.target.form.q.value && event.target.form.requestSubmit();
  return html`<form ref=${form} class="row end" role="search" onSubmit=${submit}>
      <div class="grows">
        <${Field} label="Query"><input name="q" type="search" required placeholder="Ask as an agent would" defaultValue=${q} /><//>
      </div>
      <${Field} label="Hops"><select name="hops" onChange=${again}><${Options} options=${[0, 1, 2, 3]} chosen=${hops} /></select><//>
      <${Field} label="As of"><input name="as_of" type="date" max="9999-12-30" defaultValue=${as_of} onChange=${again} /><//>
      <${Field} label="Tokens"><input name="tokens" type="number" min="50" max="1000000" required defaultValue=${tokens} /><//>
      <button class="primary">Search</button>
    </form>
    ${q
      ? html`<${Loaded} from=${loaded}>${(trace) => html`<${Trace} ...${trace} />`}<//>`
      : html`<${Empty} icon="scan-search" title="See what an agent would get">
          Every list, path and timing behind a search. Looking here strengthens no memory.
        <//>`}
    ${id && html`<${RecordSheet} key=${id} id=${id} />`}`;
}

function Trace({ pack, hits, shares, lists, milliseconds }) {
  const places = new Map(hits.map((hit, n) => [hit.id, n + 1]));
  const left = hits.length - pack.hits.length;
  const row = (hit, n) => html`<${Hit} hit=${hit} place=${n + 1} shares=${shares[hit.id]} fits=${pack.hits.some(({ id }) => id === hit.id)} />`;
  const degraded = pack.degraded.length > 0 && new Error(`This search had to do without: ${pack.degraded.join(", ")}.`);
  const line = (each) =>
    html`<li class=${places.has(each.id) ? "" : "faded"}>
      <a dir="auto" href=${here({ id: each.id })}>${each.text}</a>
      ${places.has(each.id) && html` <${Chip} tone="accent">hit ${places.get(each.id)}<//>`}
    </li>`;
  return html`<${Problem} error=${degraded} />
    ${pack.unanswered && html`<p class="muted">Nothing seems to answer this, so an agent gets at most three hits.</p>`}
    <div class="columns wide-first">
      <section class="stack">
        <h2>Fused ranking</h2>
        ${hits.length
          ? html`<ol class="card list" aria-label="Hits">${hits.map(row)}</ol>`
          : html`<${Empty} icon="search-x" title="Nothing was found">Try another scope or date.<//>`}
      </section>
      <section class="stack">
        <h2>What the agent gets <${Chip} tone="accent">${count(pack.tokens ?? 0, "token")}<//></h2>
        ${left > 0 && html`<p class="muted">${left} of ${count(hits.length, "hit")} did not fit. Raise Tokens to give the agent more.</p>`}
        <${Code} label="What the agent gets">${pack.text || "Nothing."}<//>
        ${hits.length > 0 && html`<${Legend} hits=${hits} lists=${lists} />`}
        <h2>Timings</h2>
        <${Timings} milliseconds=${milliseconds} />
      </section>
    </div>
    <h2>Each channel</h2>
    <div class="cards">
      ${Object.entries(lists).map(
        ([name, lines]) => html`<section class="card channel" aria-label="Channel ${name}">
          <h3>${swatch(name)}${name}</h3>
          <small>${channel(name)[1]}</small>
          ${lines.length ? html`<ol>${lines.map(line)}</ol>` : html`<p class="muted">It found nothing.</p>`}
        </section>`,
      )}
    </div>`;
}

function Legend({ hits, lists }) {
  const factors = [...new Set(hits.flatMap((hit) => Object.keys(hit.explanation.factors)))];
  return html`<h2>Legend</h2>
    <div class="card stack" role="group" aria-label="Legend">
      <small>A hit's bar splits its score among the lists. “#2 · 30%” is its rank in a list, and that list's share.</small>
      <dl>${Object.keys(lists).map((name) => html`<dt>${swatch(name)}${name}</dt><dd>${channel(name)[1]}</dd>`)}</dl>
      ${factors.length > 0 &&
      html`<small>Factors then multiply the score.</small>
        <dl>${factors.map((name) => html`<dt>× ${words(name)}</dt><dd>${FACTORS[name]}</dd>`)}</dl>`}
    </div>`;
}

function Hit({ hit, place, shares, fits }) {
  const { ranks, factors, path } = hit.explanation;
  const names = Object.keys({ ...ranks, ...shares });
  const rank = (name) => (name in ranks ? `#${ranks[name]}` : "through a neighbour");
  const step = ({ edge, backwards, kind, name }) =>
    html`${edge && html`<small>${backwards ? "←" : "→"} ${words(edge.toLowerCase())}</small>`}
      <${Chip} tone=${kind === "entity" ? "warning" : ""}>${shorten(name, 32)}<//>`;
  return html`<li class=${fits ? "" : "faded"}>
    <span class="badge">${place}</span>
    <div class="grows">
      <a class="text" dir="auto" href=${here({ id: hit.id })}>${shorten(hit.text, 300)}</a>
      <div class="marks">
        <small>${[hit.type, hit.title || hit.author, firstDay(hit), `score ${hit.score.toFixed(2)}`].join(" · ")}</small>
        ${!fits && html`<${Chip} tone="warning">does not fit Tokens<//>`}
      </div>
      <div class="shares" aria-hidden="true">
        ${names.map((name) => html`<i title=${name} style=${{ flexGrow: shares[name] ?? 0, background: channel(name)[0] }} />`)}
      </div>
      <div class="marks">
        ${names.map((name) => html`<${Chip}>${swatch(name)}${name} ${rank(name)} · ${Math.round(100 * (shares[name] ?? 0))}%<//>`)}
        ${Object.entries(factors).map(([name, factor]) => html`<${Chip}>${words(name)} ×${factor.toFixed(2)}<//>`)}
      </div>
      ${path.length > 0 && html`<div class="marks path" role="group" aria-label="Path">${path.map(step)}</div>`}
    </div>
  </li>`;
}

const Timings = ({ milliseconds }) =>
  html`<div class="card timings" role="group" aria-label="Timings">
    ${Object.entries(milliseconds).map(
      ([name, taken]) => html`<span>${name}</span>
        <progress aria-label=${name} max=${milliseconds.search} value=${taken} /><small>${taken.toFixed(1)} ms</small>`,
    )}
  </div>`;

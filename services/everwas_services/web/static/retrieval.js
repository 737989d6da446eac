// What an agent would get for a query, and why.

import { post } from "./api.js";
import { RecordSheet } from "./record.js";
import { go, here, useLoad } from "./state.js";
import { Chip, Code, Empty, Field, Loaded, Options, Problem, count, day, endOfDay, html, shorten, words } from "./ui.js";
import { useEffect, useRef } from "./vendor/hooks.js";

const CHANNELS = {
  dense: "Close in meaning",
  dense_context: "Meaning, with the record before",
  dense_period: "Meaning, within the dates named",
  keywords: "Shares words",
  keywords_context: "Words, with its neighbours",
  about: "About something that the query names",
  graph: "Reached through the graph",
  fulltext: "Neo4j's text index",
};

export function Retrieval({ at }) {
  const { scope, q, hops = "1", as_of, tokens = "2000", id } = at;
  const search = { query: q, scope, hops: Number(hops), as_of: endOfDay(as_of), max_tokens: Number(tokens) };
  const loaded = useLoad(async () => q && post("search/trace", search), [search]);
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
      <${Field} label="As of"><input name="as_of" type="date" defaultValue=${as_of} onChange=${again} /><//>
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

function Trace({ pack, lists, milliseconds }) {
  const places = new Map(pack.hits.map((hit, n) => [hit.id, n + 1]));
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
        ${pack.hits.length
          ? html`<ol class="card list" aria-label="Hits">${pack.hits.map((hit, n) => html`<${Hit} hit=${hit} place=${n + 1} />`)}</ol>`
          : html`<${Empty} icon="search-x" title="Nothing was found">Try another scope or date.<//>`}
      </section>
      <section class="stack">
        <h2>What the agent gets <${Chip} tone="accent">${count(pack.tokens ?? 0, "token")}<//></h2>
        <${Code} label="What the agent gets">${pack.text || "Nothing."}<//>
        <h2>Timings</h2>
        <${Timings} milliseconds=${milliseconds} />
      </section>
    </div>
    <h2>Each channel</h2>
    <div class="cards">
      ${Object.entries(lists).map(
        ([name, lines]) => html`<section class="card channel" aria-label="Channel ${name}">
          <h3>${name}</h3>
          <small>${CHANNELS[name]}</small>
          ${lines.length ? html`<ol>${lines.map(line)}</ol>` : html`<p class="muted">It found nothing.</p>`}
        </section>`,
      )}
    </div>`;
}

function Hit({ hit, place }) {
  const { ranks, factors, path } = hit.explanation;
  const step = ({ edge, backwards, kind, name }) =>
    html`${edge && html`<small>${backwards ? "←" : "→"} ${words(edge.toLowerCase())}</small>`}
      <${Chip} tone=${kind === "entity" ? "warning" : ""}>${shorten(name, 32)}<//>`;
  return html`<li>
    <span class="badge">${place}</span>
    <div class="grows">
      <a class="text" dir="auto" href=${here({ id: hit.id })}>${shorten(hit.text, 300)}</a>
      <div class="marks">
        <small>${[hit.type, hit.title || hit.author, day(hit.valid_from), `score ${hit.score.toFixed(2)}`].join(" · ")}</small>
      </div>
      <div class="marks">
        ${Object.entries(ranks).map(([name, rank]) => html`<${Chip} tone="accent">${name} #${rank}<//>`)}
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

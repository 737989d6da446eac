// The parts that every view uses. Values reach the page as text nodes and attributes, never as markup.

import { access } from "./api.js";
import { raiseToast } from "./toast.js";
import { useLayoutEffect, useRef, useState } from "./vendor/hooks.js";
import htm from "./vendor/htm.js";
import { h } from "./vendor/preact.js";
import { here } from "./state.js";

export const html = htm.bind(h);

export const words = (name) => name.replaceAll("_", " ");
export const count = (number, one, many = `${one}s`) => `${number.toLocaleString()} ${number === 1 ? one : many}`;
export const shorten = (text, length) => ([...text].length > length ? `${[...text].slice(0, length - 1).join("")}…` : text);

/** An earlier release may have stored a scope that differs from another only in white space. */
export const scopeLabel = (name) => (/^\s|\s$|\s\s/.test(name) ? `“${name.replace(/\s/g, "␣")}”` : name);

export function Icon({ name }) {
  const address = new URL(`memory/icons/${encodeURIComponent(name)}.svg`, location.href);
  return html`<span class="icon" aria-hidden="true" style=${{ maskImage: `url("${address}")` }} />`;
}

export const Button = ({ icon, children, ...more }) =>
  html`<button type="button" ...${more}>${icon && html`<${Icon} name=${icon} />`}${children}</button>`;

/** A button that changes something, which a read-only key cannot. */
export const WriteButton = (props) =>
  html`<${Button} ...${props} ...${access.read_only && { disabled: true, title: "This key is read-only." }} />`;

export const Chip = ({ icon, tone = "", children }) =>
  html`<span class="chip ${tone}">${icon && html`<${Icon} name=${icon} />`}${children}</span>`;

export const Field = ({ label, hint, children }) =>
  html`<label class="field"><span>${label}</span>${children}${hint && html`<small>${hint}</small>`}</label>`;

/** `options` are values, or pairs of value and label. */
export const Options = ({ options, chosen }) =>
  options
    .map((each) => (Array.isArray(each) ? each : [each, each]))
    .map(([value, label]) => html`<option value=${value} selected=${String(value) === String(chosen ?? "")}>${label}</option>`);

/** Where to write. A key that is limited to some scopes is offered only those. */
export const ScopeField = ({ scope, onChange }) =>
  html`<${Field} label="Scope">
    ${access.scopes
      ? html`<select name="scope" onChange=${onChange}><${Options} options=${access.scopes} chosen=${scope} /></select>`
      : html`<input name="scope" required maxlength="256" defaultValue=${scope} onInput=${onChange} />`}
  <//>`;

export const writeScope = (shown) => shown ?? access.scopes?.[0] ?? "default";

/** The start of a text, and a way to the rest. */
export function LongText({ text, length }) {
  const [whole, setWhole] = useState(false);
  const start = shorten(text, length);
  return html`<p class="text" dir="auto">${whole ? text : start}</p>
    ${start !== text && html`<${Button} class="more" onClick=${() => setWhole(!whole)}>${whole ? "Show less" : "Show all"}<//>`}`;
}

/**
 * A list in which an item that goes after a click leaves a gap, until the pointer leaves the list.
 * Otherwise a second click would hit the next item's button.
 */
export function Steady({ tag = "div", items, children: draw, ...more }) {
  const [gaps, setGaps] = useState([]);
  const shown = [...items];
  for (const gap of gaps) if (!items.some(({ id }) => id === gap.id)) shown.splice(gap.index, 0, gap);
  function hold({ target, currentTarget: { children }, detail }) {
    const index = [...children].findIndex((each) => each.contains(target));
    if (!detail || !target.closest("button")) return;
    const gap = { id: shown[index].id, index, height: children[index].offsetHeight };
    setGaps([...gaps.filter(({ id }) => id !== gap.id), gap].sort((a, b) => a.index - b.index));
  }
  const blank = ({ id, height }) => html`<div key=${id} class="gap" aria-hidden="true" style=${{ height: `${height}px` }} />`;
  return html`<${tag} ...${more} onClickCapture=${hold} onMouseLeave=${() => setGaps([])}>
    ${shown.map((each) => (gaps.includes(each) ? blank(each) : draw(each)))}
  <//>`;
}

export const Empty = ({ icon, title, children }) =>
  html`<div class="empty"><${Icon} name=${icon} /><h2>${title}</h2><p>${children}</p></div>`;

export const Problem = ({ error, retry }) =>
  error &&
  html`<div class="problem" role="alert">
    <${Icon} name="triangle-alert" /><span>${error.message}</span>
    ${retry && html`<${Button} onClick=${retry}>Try again<//>`}
  </div>`;

/** Shows `children(data)` once there is some, with buttons for the pages of a list. */
export function Loaded({ from, children }) {
  if (from.error) return html`<${Problem} error=${from.error} retry=${from.reload} />`;
  const body = from.data ? children(from.data) : html`<div class="loading" role="status" aria-label="Loading" />`;
  const pager = html`<nav class="pager" aria-label="Pages">
    <${Button} icon="chevron-left" aria-disabled=${!from.previous} onClick=${from.previous}>Previous<//>
    <span>Page ${from.page}</span>
    <${Button} icon="chevron-right" aria-disabled=${!from.next} onClick=${from.next}>Next<//>
  </nav>`;
  return [body, (from.next || from.previous) && pager];
}

/** `tabs` maps each value of `tab` in the address to a label. */
export const Tabs = ({ tabs, chosen }) =>
  html`<nav class="tabs" aria-label="Sections">
    ${Object.entries(tabs).map(
      ([tab, label]) => html`<a href=${here({ tab, id: "" })} aria-current=${tab === chosen && "page"}>${label}</a>`,
    )}
  </nav>`;

export function Dialog({ title, onClose, sheet, children }) {
  const dialog = useRef();
  useLayoutEffect(() => {
    const opener = document.activeElement;
    dialog.current.showModal();
    raiseToast();
    return () =>
      queueMicrotask(() => {
        raiseToast();
        opener?.focus();
      });
  }, []);
  const outside = (event) => sheet && event.target === dialog.current && onClose();
  return html`<dialog ref=${dialog} class=${sheet ? "sheet" : ""} aria-label=${title} onClose=${onClose} onClick=${outside}>
    <div>
      <header><h2>${title}</h2><${Button} icon="x" class="quiet" aria-label="Close" onClick=${onClose} /></header>
      ${children}
    </div>
  </dialog>`;
}

/** Gives `onSubmit` the fields by name. If that fails, what was typed stays. */
export function Form({ onSubmit, action, more, children, ...rest }) {
  const [state, setState] = useState({});
  async function submit(event) {
    event.preventDefault();
    if (state.busy) return;
    setState({ busy: true });
    try {
      await onSubmit(Object.fromEntries(new FormData(event.target)));
      setState({});
    } catch (error) {
      setState({ error });
    }
  }
  return html`<form class="stack" onSubmit=${submit} ...${rest}>
    ${children}<${Problem} error=${state.error} />
    <div class="row"><button class="primary" aria-disabled=${state.busy}>${state.busy ? "Working…" : action}</button>${more}</div>
  </form>`;
}

/** Those without a value are left out. */
export const Facts = ({ of }) =>
  html`<dl>${Object.entries(of).map(([name, value]) => (value || value === 0) && html`<dt>${name}</dt><dd>${value}</dd>`)}</dl>`;

export const Table = ({ label, columns, rows }) =>
  html`<div class="card scrolls" tabindex="0" role="region" aria-label=${label}>
    <table>
      <thead><tr>${columns.map((name) => html`<th scope="col">${name}</th>`)}</tr></thead>
      <tbody>${rows.map((cells) => html`<tr>${cells.map((cell) => html`<td>${cell}</td>`)}</tr>`)}</tbody>
    </table>
  </div>`;

export const Code = ({ label, children }) => html`<pre tabindex="0" role="region" aria-label=${label}>${children}</pre>`;

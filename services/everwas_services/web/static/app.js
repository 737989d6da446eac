// The frame around the views: signing in, navigation, the scope and the theme.

import { access, get, keys, redeem, signIn } from "./api.js";
import { MapView } from "./map.js";
import { Memories } from "./memories.js";
import { Profile } from "./profile.js";
import { Retrieval } from "./retrieval.js";
import { Settings } from "./settings.js";
import { Sources } from "./sources.js";
import { link, place, useEvent, useLoad } from "./state.js";
import { Button, Chip, Field, Form, Icon, Loaded, Options, Problem, count, html, scopeLabel } from "./ui.js";
import { useEffect, useState } from "./vendor/hooks.js";
import { render } from "./vendor/preact.js";

const VIEWS = new Map([
  ["memories", { title: "Memories", icon: "notebook-text", View: Memories }],
  ["profile", { title: "Profile", icon: "user-round", View: Profile }],
  ["map", { title: "Brain map", icon: "waypoints", View: MapView }],
  ["retrieval", { title: "Retrieval", icon: "scan-search", View: Retrieval }],
  ["sources", { title: "Sources", icon: "library", View: Sources }],
  ["settings", { title: "Settings", icon: "sliders-horizontal", View: Settings }],
]);

const Brand = () => html`<span class="brand"><img src="memory/logo.svg" alt="" />Everwas</span>`;

function SignIn({ error, onDone }) {
  return html`<main class="sign-in card stack">
    <h1><${Brand} /></h1>
    <p>Run <code>everwas open</code> to come here signed in, or give a key. It is kept until this tab closes.</p>
    <${Problem} error=${error} />
    <${Form} action="Sign in" onSubmit=${({ key }) => signIn(key.trim()).then(() => onDone())}>
      <${Field} label="Key"><input name="key" type="password" autocomplete="off" required autofocus /><//>
    <//>
  </main>`;
}

function ScopePicker({ at }) {
  const { data } = useLoad(async () => access.scopes || get("scopes", { limit: 500 }), []);
  const names = [...new Set([...(access.scopes ?? data?.scopes.map((each) => each.name) ?? []), at.scope].filter(Boolean))];
  const onChange = (event) => (location.hash = link({ view: at.view, tab: at.tab, scope: event.target.value }));
  if (data?.next_cursor) {
    return html`<input aria-label="Scope" list="scopes" placeholder="All scopes" value=${at.scope} onChange=${onChange} />
      <datalist id="scopes"><${Options} options=${names} /></datalist>`;
  }
  const options = [...(access.home ? [] : [["", "All scopes"]]), ...names.map((name) => [name, scopeLabel(name)])];
  return html`<select aria-label="Scope" onChange=${onChange}><${Options} options=${options} chosen=${at.scope} /></select>`;
}

/** Learns what the key may do. One that has a single scope, or must name one, starts in its `home`. */
async function loadAccess() {
  const limits = keys.get("key") ? await get("access") : { read_only: false, scopes: null };
  let home = limits.scopes?.length === 1 || limits.scope_required ? limits.scopes?.[0] : undefined;
  if (limits.scope_required) home ??= (await get("scopes", { limit: 1 })).scopes[0]?.name ?? "default";
  return Object.assign(access, limits, { home });
}

const Limits = () =>
  html`${access.read_only && html`<${Chip} icon="lock" tone="warning">This key is read-only<//>`}
    ${access.scopes && html`<${Chip} icon="key-round">This key is limited to ${count(access.scopes.length, "scope")}<//>`}`;

function switchTheme() {
  const root = document.documentElement;
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("everwas.theme", (root.dataset.theme = dark ? "light" : "dark"));
}

function App(first) {
  const [{ error }, refresh] = useState(first);
  const loaded = useLoad(loadAccess, [keys.get("key")], { live: false });
  const at = { scope: access.home, ...place() };
  const signOut = (why) => {
    keys.clear("key", "admin");
    refresh({ error: why });
  };
  useEvent("hashchange", async () => refresh({ error: await takeTickets() }));
  useEvent("refused", (event) => signOut(event.detail));
  // The admin key reaches no data.
  const names = keys.get("key") ? [...VIEWS.keys()] : ["settings"];
  const name = names.includes(at.view) ? at.view : names[0];
  const { title, View } = VIEWS.get(name);
  useEffect(() => void (document.title = `${title} · Everwas`), [title]);
  if (!keys.get("key") && !keys.get("admin")) return html`<${SignIn} error=${error} onDone=${() => refresh({})} />`;

  return html`<div class="frame">
    <${Button} class="skip" onClick=${() => document.querySelector("main").focus()}>Skip to the content<//>
    <nav class="views" aria-label="Views">
      <${Brand} />
      ${names.map(
        (view) => html`<a href=${link({ view })} aria-current=${view === name && "page"}>
          <${Icon} name=${VIEWS.get(view).icon} />${VIEWS.get(view).title}
        </a>`,
      )}
    </nav>
    <header class="top">
      <h1>${title}</h1>
      <div class="marks limits">${loaded.data && html`<${Limits} />`}</div>
      ${loaded.data && name !== "settings" && html`<${ScopePicker} at=${at} />`}
      <${Button} icon="sun-moon" class="quiet" aria-label="Light or dark" title="Light or dark" onClick=${switchTheme} />
      <${Button} icon="log-out" class="quiet" aria-label="Sign out" title="Sign out" onClick=${() => signOut()} />
    </header>
    <main tabindex="-1" class=${name}>
      <${Problem} error=${error} />
      <${Loaded} from=${loaded}>${() => html`<${View} key=${`${name} ${at.scope}`} at=${at} />`}<//>
    </main>
  </div>`;
}

/** Trades the tickets in the address for keys. Returns what went wrong, if anything. */
async function takeTickets() {
  const { ticket, admin_ticket, ...rest } = place();
  if (!ticket && !admin_ticket) return undefined;
  history.replaceState(null, "", link(rest));
  try {
    if (ticket) await signIn(await redeem(ticket));
    if (admin_ticket) keys.set("admin", await redeem(admin_ticket));
  } catch (error) {
    return error;
  }
}

document.documentElement.dataset.theme = localStorage.getItem("everwas.theme") ?? "";
render(html`<${App} error=${await takeTickets()} />`, document.body.appendChild(document.createElement("div")));

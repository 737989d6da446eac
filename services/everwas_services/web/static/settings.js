// The models in use. With the admin key, changing them and following the re-embedding.

import { get, given, keys, send, signIn } from "./api.js";
import { changed, useLoad } from "./state.js";
import { act, toast } from "./toast.js";
import { Button, Chip, Dialog, Facts, Field, Form, Icon, Loaded, Options, Problem, count, html } from "./ui.js";
import { useRef, useState } from "./vendor/hooks.js";

const ROLES = {
  embedding: { title: "Embedding", icon: "radar", job: "Finds records by meaning." },
  extraction: { title: "Extraction", icon: "scan-text", job: "Finds entities and facts. An LLM also summarises and answers." },
  categorisation: { title: "Categorisation", icon: "tags", job: "Sorts memories into categories." },
};
const REMOTE = ["openai", "anthropic", "bedrock"];

const providerLabel = (role, name) =>
  ({ "extraction none": "No LLM", "embedding none": "None: keywords only", "categorisation embedding": "The embedder" })[`${role} ${name}`] ?? name;

export function Settings() {
  const [admin, setAdmin] = useState(keys.get("admin"));
  const [editing, setEditing] = useState();
  const models = useLoad(() => get("models", {}, admin ?? undefined), [admin], { busy: (data) => data.models.some((each) => each.checking) });
  const unlock = ({ key }) => signIn(key.trim(), { admin: true }).then(() => setAdmin(keys.get("admin")));
  const card = (model) => html`<${Model} model=${model} onChange=${admin && (() => setEditing(model))} />`;
  return html`<${Loaded} from=${models}>${(data) => html`<div class="cards">${data.models.map(card)}</div>`}<//>
    ${admin
      ? html`<${Index} admin=${admin} />`
      : html`<section class="card stack narrow">
          <h2>Change models</h2>
          <${Form} action="Unlock" onSubmit=${unlock}>
            <${Field} label="Admin key" hint="Or run: everwas open --admin"><input name="key" type="password" autocomplete="off" required /><//>
          <//>
        </section>`}
    ${editing && html`<${Change} model=${editing} admin=${admin} onClose=${() => setEditing()} />`}`;
}

function Model({ model, onChange }) {
  const { title, icon, job } = ROLES[model.role];
  const outcomes = { true: ["accent", "answers"], false: ["danger", "does not answer"], null: ["", "off"] };
  const [tone, state] = model.checking ? ["warning", "no answer yet"] : outcomes[model.answers];
  const facts = {
    "In use": model.name,
    Provider: providerLabel(model.role, model.provider),
    "Base URL": model.base_url,
    Dimensions: model.dimensions,
    "Set by": model.chosen ? "The admin" : "The environment",
  };
  return html`<section class="card stack" aria-label=${title}>
    <div class="row">
      <span class="badge"><${Icon} name=${icon} /></span><h2 class="grows">${title}</h2><${Chip} tone=${tone}>${state}<//>
    </div>
    <p class="muted">${job}</p>
    <div class="grows"><${Facts} of=${facts} /></div>
    <${Problem} error=${!model.checking && model.problem && new Error(model.problem)} />
    ${onChange && html`<${Button} icon="pencil" onClick=${onChange}>Change<//>`}
  </section>`;
}

function Change({ model, admin, onClose }) {
  const { role, providers } = model;
  const [provider, setProvider] = useState(providers.includes(model.provider) ? model.provider : providers[0]);
  const old = provider === model.provider ? model : {};
  async function save(fields) {
    await send("PUT", `models/${role}`, given({ ...fields, dimensions: Number(fields.dimensions) || null }), admin);
    toast("The model answers, and is now in use.");
    changed();
    onClose();
  }
  const reset = () => act(() => send("DELETE", `models/${role}`, undefined, admin), "Back to the environment's model.").then(onClose);
  return html`<${Dialog} title="Change the ${role} model" onClose=${onClose}>
    <${Form} action="Try it and save" onSubmit=${save} more=${model.chosen && html`<${Button} onClick=${reset}>Use the environment's<//>`}>
      <${Field} label="Provider">
        <select name="provider" onChange=${(event) => setProvider(event.target.value)}>
          <${Options} options=${providers.map((name) => [name, providerLabel(role, name)])} chosen=${provider} />
        </select>
      <//>
      <div class="stack" key=${provider}>
        ${!["none", "embedding"].includes(provider) &&
        html`<${Field} label="Model" hint=${provider === "onnx" && "Leave it empty for the default."}>
          <input name="model" required=${provider !== "onnx"} defaultValue=${old.model} />
        <//>`}
        ${REMOTE.includes(provider) &&
        html`<${Field} label="Base URL" hint="Leave it empty for the provider's own. Your records' text is sent there.">
            <input name="base_url" type="url" defaultValue=${old.base_url} />
          <//>
          <p class="muted">Its key comes from the service's environment, and is only sent to the address that is set there.</p>`}
        ${role === "embedding" && provider === "openai" &&
        html`<${Field} label="Dimensions" hint="Only for models that offer shorter vectors.">
          <input name="dimensions" type="number" min="1" defaultValue=${old.dimensions} />
        <//>`}
      </div>
      ${role === "embedding" && html`<p class="muted">A new model embeds every record again. Searches go on meanwhile.</p>`}
    <//>
  <//>`;
}

function Index({ admin }) {
  const index = useLoad(() => get("index", {}, admin), [admin], { busy: (data) => data.rebuilding, follow: true });
  const most = useRef(0);
  const rebuild = (done) => () => act(() => send("POST", "index/rebuild", {}, admin), done);
  function state({ rebuilding, stalled, pending, failed, errors, model, serving }) {
    const progress = `Re-embedding${stalled ? " has stalled" : ""}: ${count(pending, "record")} to go.`;
    const result = failed ? `The index lacks ${count(failed, "record")}, which could not be embedded.` : "The index is complete.";
    most.current = rebuilding ? Math.max(most.current, pending) : 0;
    return html`<p role="status">${rebuilding ? progress : result}</p>
      ${rebuilding && html`<progress aria-label="Re-embedding" max=${most.current || 1} value=${most.current - pending} />`}
      ${errors?.map((cause) => html`<${Problem} error=${new Error(cause)} />`)}
      <${Facts} of=${{ "Built for": model, "Searches use": serving ?? "Keywords only", Failed: failed > 0 && count(failed, "record") }} />
      ${stalled && html`<${Button} icon="refresh-cw" onClick=${rebuild("Trying the failed records again.")}>Retry<//>`}
      ${!rebuilding && html`<${Button} icon="refresh-cw" onClick=${rebuild("Rebuilding the index.")}>Rebuild it<//>`}`;
  }
  return html`<section class="card stack narrow" aria-label="Vector index"><h2>Vector index</h2><${Loaded} from=${index}>${state}<//></section>`;
}

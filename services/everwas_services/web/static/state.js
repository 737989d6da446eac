// Where the user is, and loading data. The place is in the address, so that links and the back button work.

import { given } from "./api.js";
import { useEffect, useState } from "./vendor/hooks.js";

export const place = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

/** The address of another view of the same scope. */
export const link = (fields) => `#${new URLSearchParams(given({ scope: place().scope, ...fields }))}`;

/** The address of this view, with some changes. */
export const here = (changes) => link({ ...place(), ...changes });

export const go = (changes) => void (location.hash = here(changes));

export function useEvent(name, handle) {
  useEffect(() => {
    addEventListener(name, handle);
    return () => removeEventListener(name, handle);
  });
}

export const toast = (text, more = {}) => dispatchEvent(new CustomEvent("toast", { detail: { text, ...more } }));

/** Has everything on the page that is `live` load again. */
export const changed = () => dispatchEvent(new Event("changed"));

/** Makes a change, and says how it went. */
export async function act(work, done, undo) {
  try {
    await work();
    toast(done, { undo });
  } catch (error) {
    toast(error.message, { failed: true });
  }
  changed();
}

/** `data` outlasts a reload, so that nothing flickers. It is polled for as long as `busy(data)` holds. */
export function useLoad(load, inputs, { busy, live = true } = {}) {
  const key = JSON.stringify(inputs);
  const [state, setState] = useState({});
  const [round, setRound] = useState(0);
  const reload = () => setRound((n) => n + 1);
  useEvent("changed", () => live && reload());
  useEffect(() => {
    let wanted = true;
    let timer;
    load().then(
      (data) => {
        if (!wanted) return;
        setState({ key, data });
        if (busy?.(data)) timer = setTimeout(reload, 1500);
      },
      (error) => wanted && setState({ key, error }),
    );
    return () => {
      wanted = false;
      clearTimeout(timer);
    };
  }, [key, round]);
  return { ...(state.key === key ? state : {}), reload };
}

/** One page at a time of a list that has cursors. */
export function usePages(load, inputs, options) {
  const key = JSON.stringify(inputs);
  const [trail, setTrail] = useState({});
  const cursors = trail.key === key ? trail.cursors : [];
  const loaded = useLoad(() => load(cursors.at(-1)), [key, cursors], options);
  const cursor = loaded.data?.next_cursor;
  return {
    ...loaded,
    page: cursors.length + 1,
    next: cursor ? () => setTrail({ key, cursors: [...cursors, cursor] }) : undefined,
    previous: cursors.length ? () => setTrail({ key, cursors: cursors.slice(0, -1) }) : undefined,
  };
}

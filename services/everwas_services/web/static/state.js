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

/** Has everything on the page that is `live` load again. */
export const changed = () => dispatchEvent(new Event("changed"));

/**
 * `data` outlasts a reload, so that nothing flickers. It is polled quickly while `busy(data)` holds,
 * and with `follow` slowly even when it does not.
 */
export function useLoad(load, inputs, { busy, follow, live = true } = {}) {
  const key = JSON.stringify(inputs);
  const [state, setState] = useState({});
  const [round, setRound] = useState(0);
  const reload = () => setRound((n) => n + 1);
  useEvent("changed", () => live && reload());
  useEffect(() => {
    let wanted = true;
    let timer;
    function arrived(outcome) {
      if (!wanted) return;
      setState({ key, ...outcome });
      const soon = outcome.data && busy?.(outcome.data);
      // A hidden tab draws no frames, and so asks nothing.
      if (soon || follow) timer = setTimeout(() => requestAnimationFrame(reload), soon ? 1000 : 3000);
    }
    load().then(
      (data) => arrived({ data }),
      (error) => arrived({ error }),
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

// Times and days, in the browser's time zone. A date is a string such as 2025-03-01.

const two = (number) => String(number).padStart(2, "0");

/** The API gives a bare date as its midnight in UTC, with no `utc_offset`. That is the same day everywhere. */
const isBare = (time, offset) => /T00:00:00Z$/.test(time) && typeof offset !== "number";

export const local = (time, offset) => new Date(isBare(time, offset) ? time.slice(0, -1) : time);

/** With a record's `utc_offset`, the day that it was for its writer, as an agent is told it. */
export const day = (time, offset) =>
  offset
    ? new Date(Date.parse(time) + offset * 60_000).toLocaleDateString(undefined, { dateStyle: "medium", timeZone: "UTC" })
    : local(time, offset).toLocaleDateString(undefined, { dateStyle: "medium" });

export const firstDay = (record) => day(record.valid_from, record.utc_offset);

export const moment = (time, offset) =>
  isBare(time, offset) ? day(time) : new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

/** In ISO 8601 with the browser's offset. */
export function withOffset(time = new Date()) {
  const minutes = -Math.round(time.getTimezoneOffset());
  const offset = `${minutes < 0 ? "-" : "+"}${two(Math.trunc(Math.abs(minutes) / 60))}:${two(Math.abs(minutes) % 60)}`;
  return new Date(time.getTime() + minutes * 60_000).toISOString().replace("Z", offset);
}

export const dateOf = (time) => withOffset(local(time)).slice(0, 10);

export const endOfDay = (date) => new Date(`${date}T23:59:59.999`);

export const hasEnded = (record) => Boolean(record.valid_to) && new Date(record.valid_to) <= new Date();

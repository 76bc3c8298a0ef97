// Why a visit ended or never began, in a player's words.

/** @import { Reason, Refusal } from "drumfire" */

export const NO_ANSWER = "The server does not answer. It may be down, or you may be offline.";
export const BAD_LINK = "This page's address has a mistake after the #. Check the link you were given.";
const OUTDATED = "This page is for another version of the game. Reload it.";
const NEW_TICKET = "Get a new one.";

/** @type {Partial<Record<Reason["kind"], string>>} */
const ENDINGS = {
  shutdown: "The server shut down.",
  timedOut: "The server stopped answering. It may be down, or you may be offline.",
  stalled: "Your connection is too poor to play on.",
  reset: "The connection to the server was lost.",
  unreachable: NO_ANSWER,
  closedByPeer: "The server removed you from the game.",
  rejected: "The server did not let you in.",
};

/** @type {Partial<Record<Refusal, string>>} */
const REFUSALS = {
  full: "The server is full.",
  draining: "The server is about to shut down, and takes no new players.",
  busy: "The server is too busy. Try again in a moment.",
  wireVersion: OUTDATED,
  game: OUTDATED,
  gameVersion: OUTDATED,
  channels: OUTDATED,
  ticketRequired: "You need a ticket to play here.",
  ticketInvalid: `Your ticket is not valid. ${NEW_TICKET}`,
  ticketExpired: `Your ticket has expired. ${NEW_TICKET}`,
  ticketUsed: `Your ticket has been used. ${NEW_TICKET}`,
  ticketAudience: "Your ticket is for another server.",
};

/**
 * The server's own words, such as an operator's reason for a kick, come first.
 * @param {Reason} reason
 */
export function explain({ kind, refusal, text, message }) {
  if (text) return text;
  return (refusal && REFUSALS[refusal]) ?? ENDINGS[kind] ?? message;
}

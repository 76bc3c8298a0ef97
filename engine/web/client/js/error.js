/** @import { Denial, Reason, RoomLimit, SendFailure } from "./types.js" */

/** A connection failed, a message was not queued, or a command was denied. */
export class DrumfireError extends Error {
  /**
   * @param {Reason["kind"] | SendFailure | Denial} kind
   * @param {string} message
   * @param {Reason} [reason]
   * @param {RoomLimit} [limit]
   */
  constructor(kind, message, reason, limit) {
    super(message);
    this.name = "DrumfireError";
    /** What went wrong, for a program to read. */
    this.kind = kind;
    /** Why the connection ended or never began, if that is the cause. */
    this.reason = reason;
    /** For `overLimit`: which. */
    this.limit = limit;
  }
}

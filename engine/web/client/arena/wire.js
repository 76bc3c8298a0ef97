// The arena's two messages, as server-bin/src/serve/arena/wire.rs has them.

/** As join data: start where the other pages' players do. */
export const START_IN_THE_MIDDLE = "middle";

const INPUT_SIZE = 64;
const SNAPSHOT_SIZE = 400;
const BODY_SIZE = 8;

/** @typedef {{name: number, x: number, y: number}} Body */
/** @typedef {{tickRate: number, you: Body, others: Body[]}} Snapshot */

/**
 * @param {number} number
 * @param {number} name
 * @param {{x: number, y: number}} step How far to move each tick.
 */
export function writeInput(number, name, step) {
  const view = new DataView(new ArrayBuffer(INPUT_SIZE));
  view.setUint32(0, number, true);
  view.setUint32(4, name, true);
  view.setInt8(8, step.x);
  view.setInt8(9, step.y);
  view.setUint32(INPUT_SIZE - 4, crc32(new Uint8Array(view.buffer, 0, INPUT_SIZE - 4)), true);
  return view;
}

/**
 * @param {Uint8Array} bytes
 * @returns {Snapshot | undefined}
 */
export function readSnapshot(bytes) {
  if (bytes.length !== SNAPSHOT_SIZE) return undefined;
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  const [head, end, count] = [40, SNAPSHOT_SIZE - 4, view.getUint16(38, true)];
  const isWhole = crc32(bytes.subarray(0, end)) === view.getUint32(end, true);
  if (!isWhole || head + count * BODY_SIZE > end) return undefined;
  const body = (/** @type {number} */ at) => ({
    name: view.getUint32(at, true),
    x: view.getUint16(at + 4, true),
    y: view.getUint16(at + 6, true),
  });
  const others = Array.from({ length: count }, (_, n) => body(head + n * BODY_SIZE));
  return { tickRate: view.getUint16(4, true), you: body(30), others };
}

/** @param {Uint8Array} bytes */
function crc32(bytes) {
  let crc = ~0;
  for (const byte of bytes) {
    crc ^= byte;
    for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0xedb88320 : 0);
  }
  return ~crc >>> 0;
}

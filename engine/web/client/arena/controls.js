// Where the player wants to go: by keys, or by dragging as on a joystick.

/** How far a drag goes for full speed, in CSS pixels. */
export const STICK_RADIUS = 48;

/** @typedef {{x: number, y: number}} Point */

export class Controls {
  /** The drag under way. @type {{pointer: number, from: Point, to: Point} | undefined} */
  drag;
  /** @type {Set<string>} */
  #keys = new Set();

  /** @param {HTMLElement} surface */
  constructor(surface) {
    addEventListener("keydown", (event) => {
      // A shortcut can swallow its keys' release.
      if (!event.ctrlKey && !event.metaKey && !event.altKey) this.#keys.add(event.code);
    });
    addEventListener("keyup", ({ code }) => this.#keys.delete(code));
    addEventListener("blur", () => {
      this.#keys.clear();
      this.drag = undefined;
    });
    surface.addEventListener("pointerdown", ({ pointerId, button, x, y }) => {
      if (button !== 0 || this.drag) return;
      surface.setPointerCapture(pointerId);
      this.drag = { pointer: pointerId, from: { x, y }, to: { x, y } };
    });
    surface.addEventListener("pointermove", ({ pointerId, x, y }) => {
      if (this.drag?.pointer === pointerId) this.drag.to = { x, y };
    });
    surface.addEventListener("lostpointercapture", ({ pointerId }) => {
      if (this.drag?.pointer === pointerId) this.drag = undefined;
    });
  }

  /** At most 1 long. */
  get direction() {
    const held = (/** @type {string[]} */ ...codes) =>
      Number(codes.some((it) => this.#keys.has(it)));
    let x = held("KeyD", "ArrowRight") - held("KeyA", "ArrowLeft");
    let y = held("KeyS", "ArrowDown") - held("KeyW", "ArrowUp");
    if (this.drag) {
      x = (this.drag.to.x - this.drag.from.x) / STICK_RADIUS;
      y = (this.drag.to.y - this.drag.from.y) / STICK_RADIUS;
    }
    const length = Math.max(1, Math.hypot(x, y));
    return { x: x / length, y: y / length };
  }
}

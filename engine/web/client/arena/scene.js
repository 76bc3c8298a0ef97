// Draws the arena around the player. The world is 65,536 units square, and wraps around.

/** @import { Controls, Point } from "./controls.js" */
/** @import { Body, Snapshot } from "./wire.js" */
import { STICK_RADIUS } from "./controls.js";

const SIDE = 1 << 16;
const MIDDLE = { x: SIDE / 2, y: SIDE / 2 };
/** Along the screen's longer side. A crowded server tells of no player who is further off. */
const VIEW = 4096;
const GRID = 256;
/** A dot closes most of the way to its latest position in this time. */
const EASING_MS = 55;
const TRAIL_MS = 450;
/** The part of each edge that the page's text covers, in CSS pixels. */
const MARGIN = { side: 22, top: 132, bottom: 64 };

/** @typedef {Point & {goal: Body, trail: (Point & {time: number})[]}} Dot */

export class Scene {
  #pen;
  #controls;
  /** @type {Dot | undefined} */
  #me;
  /** @type {Map<number, Dot>} */
  #others = new Map();
  #drawn = 0;
  #view = { width: 0, height: 0, scale: 1, camera: MIDDLE };

  /**
   * @param {HTMLCanvasElement} canvas
   * @param {Controls} controls
   */
  constructor(canvas, controls) {
    const pen = canvas.getContext("2d");
    if (!pen) throw new Error("this browser cannot draw on a canvas");
    this.#pen = pen;
    this.#controls = controls;
    requestAnimationFrame(this.#draw);
  }

  /** @param {Snapshot} snapshot */
  show({ you, others }) {
    this.#me = follow(this.#me, you);
    this.#others = new Map(others.map((it) => [it.name, follow(this.#others.get(it.name), it)]));
  }

  clear() {
    this.#me = undefined;
    this.#others.clear();
  }

  #draw = (/** @type {number} */ now) => {
    const share = 1 - Math.exp((this.#drawn - now) / EASING_MS);
    this.#drawn = now;
    const dots = [...this.#others.values(), ...(this.#me ? [this.#me] : [])];
    for (const dot of dots) ease(dot, share, now);
    this.#fit();
    this.#drawGround();
    for (const dot of dots) this.#drawDot(dot);
    this.#drawStick();
    requestAnimationFrame(this.#draw);
  };

  #fit() {
    const { canvas } = this.#pen;
    const { clientWidth: width, clientHeight: height } = canvas;
    const pixels = [width, height].map((it) => Math.round(it * devicePixelRatio));
    if (canvas.width !== pixels[0] || canvas.height !== pixels[1]) {
      Object.assign(canvas, { width: pixels[0], height: pixels[1] });
    }
    this.#pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    this.#pen.clearRect(0, 0, width, height);
    const camera = this.#me ?? this.#view.camera;
    this.#view = { width, height, scale: Math.max(width, height, 1) / VIEW, camera };
  }

  /** @param {Point} point */
  #onScreen(point) {
    const { width, height, scale, camera } = this.#view;
    return {
      x: width / 2 + wrap(point.x - camera.x) * scale,
      y: height / 2 + wrap(point.y - camera.y) * scale,
    };
  }

  #drawGround() {
    const [pen, { width, height, scale }] = [this.#pen, this.#view];
    const [middle, step] = [this.#onScreen(MIDDLE), GRID * scale];
    pen.beginPath();
    for (let x = middle.x % step; x < width; x += step) pen.rect(x, 0, 1, height);
    for (let y = middle.y % step; y < height; y += step) pen.rect(0, y, width, 1);
    pen.fillStyle = "rgb(150 170 220 / 7%)";
    pen.fill();
    for (const cells of [3, 6]) {
      this.#circle(middle, cells * step, "rgb(255 138 61 / 2.5%)", "rgb(255 138 61 / 22%)");
    }
  }

  /** @param {Dot} dot */
  #drawDot(dot) {
    const [pen, { width, height }, isMe] = [this.#pen, this.#view, dot === this.#me];
    const at = this.#onScreen(dot);
    const hue = isMe ? 24 : 70 + (scramble(dot.goal.name) % 270);
    const colour = (alpha = 1) => `hsl(${String(hue)} 92% 64% / ${String(alpha)})`;
    if (at.x < 0 || at.x > width || at.y < 0 || at.y > height) {
      this.#drawPointer(at, colour(0.85));
      return;
    }
    const radius = isMe ? 12 : 10;
    dot.trail.forEach((point, n) => {
      const freshness = n / dot.trail.length;
      this.#circle(this.#onScreen(point), radius * freshness, colour(0.16 * freshness));
    });
    const glow = pen.createRadialGradient(at.x, at.y, radius / 2, at.x, at.y, radius * 3);
    glow.addColorStop(0, colour(0.4));
    glow.addColorStop(1, colour(0));
    this.#circle(at, radius * 3, glow);
    this.#circle(at, radius, colour(), isMe ? "white" : undefined);
    pen.font = `${isMe ? "600 " : ""}12px system-ui, sans-serif`;
    pen.textAlign = "center";
    pen.fillStyle = isMe ? "white" : "#b9c2d6";
    const name = nickname(dot.goal.name);
    pen.fillText(isMe ? `${name} (you)` : name, at.x, at.y + radius + 18);
  }

  /**
   * An arrow at the screen's edge, toward a player beyond it.
   * @param {Point} target
   * @param {string} colour
   */
  #drawPointer(target, colour) {
    const [pen, { width, height }] = [this.#pen, this.#view];
    const [x, y] = [target.x - width / 2, target.y - height / 2];
    const room = Math.max(height / 2 - (y < 0 ? MARGIN.top : MARGIN.bottom), STICK_RADIUS);
    const share = Math.min((width / 2 - MARGIN.side) / Math.abs(x), room / Math.abs(y));
    pen.save();
    pen.translate(width / 2 + x * share, height / 2 + y * share);
    pen.rotate(Math.atan2(y, x));
    pen.fillStyle = colour;
    pen.fill(new Path2D("M 8 0 L -6 6 L -3 0 L -6 -6 Z"));
    pen.restore();
  }

  #drawStick() {
    const { drag, direction } = this.#controls;
    if (!drag) return;
    const { x, y } = drag.from;
    const knob = { x: x + direction.x * STICK_RADIUS, y: y + direction.y * STICK_RADIUS };
    this.#circle(drag.from, STICK_RADIUS, "rgb(255 255 255 / 5%)", "rgb(255 255 255 / 25%)");
    this.#circle(knob, 20, "rgb(255 255 255 / 30%)");
  }

  /**
   * @param {Point} at
   * @param {number} radius
   * @param {string | CanvasGradient} fill
   * @param {string} [stroke]
   */
  #circle(at, radius, fill, stroke) {
    const pen = this.#pen;
    pen.beginPath();
    pen.arc(at.x, at.y, radius, 0, 2 * Math.PI);
    pen.fillStyle = fill;
    pen.fill();
    if (!stroke) return;
    pen.strokeStyle = stroke;
    pen.lineWidth = 1.5;
    pen.stroke();
  }
}

/**
 * @param {Dot | undefined} dot
 * @param {Body} goal
 * @returns {Dot}
 */
function follow(dot, goal) {
  return Object.assign(dot ?? { x: goal.x, y: goal.y, trail: [] }, { goal });
}

/**
 * @param {Dot} dot
 * @param {number} share
 * @param {number} time
 */
function ease(dot, share, time) {
  const [x, y] = [wrap(dot.goal.x - dot.x) * share, wrap(dot.goal.y - dot.y) * share];
  dot.trail = dot.trail.filter((point) => time - point.time < TRAIL_MS);
  if (Math.hypot(x, y) > 1) dot.trail.push({ x: dot.x, y: dot.y, time });
  dot.x += x;
  dot.y += y;
}

/**
 * The shortest way that is the same as this one.
 * @param {number} distance
 */
function wrap(distance) {
  return distance - Math.round(distance / SIDE) * SIDE;
}

/**
 * Bots' names count up from 0.
 * @param {number} name
 */
function scramble(name) {
  return Math.imul(name + 1, 0x9e3779b1) >>> 8;
}

/** @param {number} name */
function nickname(name) {
  const kinds = "brisk calm bold sly keen merry wild shy swift lucky sunny".split(" ");
  const animals = "otter fox wren lynx moth heron newt hare crow seal yak ibis mole".split(" ");
  const pick = (/** @type {string[]} */ words) => words[scramble(name) % words.length] ?? "";
  return `${pick(kinds)} ${pick(animals)} ${String(scramble(name) % 100)}`;
}

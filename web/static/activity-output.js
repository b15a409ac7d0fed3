// Output that grows while somebody reads it.

import { setText } from "./dom.js";
import { bytes } from "./format.js";

/**
 * @typedef {{text: string, omitted: number}} Tail
 * @typedef {{stdout?: Tail, stderr?: Tail}} Output
 */

/**
 * Text that someone is reading or selecting must not move.
 * @param {HTMLElement} view
 */
export function isHeld(view) {
  const selection = getSelection();
  return view.scrollHeight - view.scrollTop - view.clientHeight > 24 || (selection?.isCollapsed === false && view.contains(selection.anchorNode));
}

/**
 * Shows the end of both streams. An empty one is hidden, unless both are.
 * @type {(stdout: HTMLElement, stderr: HTMLElement, output: Output) => void}
 */
export function drawOutput(stdout, stderr, output) {
  /** @param {Tail} [tail] */
  const textOf = (tail) => (tail?.omitted ? `[${bytes(tail.omitted)} of earlier output is not shown]\n` : "") + (tail?.text ?? "");
  setText(stdout, textOf(output.stdout));
  setText(stderr, textOf(output.stderr));
  stderr.hidden = !stderr.textContent;
  stdout.hidden = !stdout.textContent && !stderr.hidden;
  for (const view of [stdout, stderr]) view.scrollTop = view.scrollHeight;
}

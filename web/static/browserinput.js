// Turns a person's mouse and keys on the picture of a page into CDP's input events.

const buttons = ["left", "middle", "right", "back", "forward"];
/** Characters in one message, which may have 1 MiB. */
const piece = 100_000;
const linePixels = 40;

/**
 * The sandbox is Linux, so a Mac's Command key counts as Control.
 * @param {MouseEvent | KeyboardEvent} event
 */
const modifiersOf = ({ altKey, ctrlKey, metaKey, shiftKey }) => (altKey ? 1 : 0) | (ctrlKey || metaKey ? 2 : 0) | (shiftKey ? 8 : 0);

/**
 * Forwards input while keys has the focus, which a click on the picture gives it.
 * @param {HTMLImageElement} picture
 * @param {HTMLTextAreaElement} keys
 * @param {{width: number, height: number}} page The size of what the picture shows now.
 * @param {(message: object) => void} send
 */
export function forwardInput(picture, keys, page, send) {
  const isDriving = () => document.activeElement === keys;
  let isDragging = false;

  /** @type {(type: string, event: MouseEvent, more: object) => void} */
  function mouse(type, event, more) {
    const box = picture.getBoundingClientRect();
    const x = ((event.clientX - box.x) * page.width) / box.width;
    const y = ((event.clientY - box.y) * page.height) / box.height;
    send({ type: "mouse", event: { type, x, y, modifiers: modifiersOf(event), buttons: event.buttons, ...more } });
  }
  picture.addEventListener("mousedown", (event) => {
    event.preventDefault();
    keys.focus({ preventScroll: true });
    isDragging = true;
    mouse("mousePressed", event, { button: buttons[event.button], clickCount: event.detail });
  });
  // A drag may leave the picture.
  addEventListener("mouseup", (event) => {
    if (isDragging) mouse("mouseReleased", event, { button: buttons[event.button], clickCount: event.detail });
    isDragging &&= event.buttons !== 0;
  });
  addEventListener("mousemove", (event) => {
    if (isDragging || (isDriving() && event.target === picture)) mouse("mouseMoved", event, { button: event.buttons & 1 ? "left" : "none" });
  });
  picture.addEventListener("contextmenu", (event) => event.preventDefault());
  picture.addEventListener("wheel", (event) => {
    event.preventDefault();
    const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : linePixels;
    mouse("mouseWheel", event, { deltaX: event.deltaX * unit, deltaY: event.deltaY * unit });
  }, { passive: false });

  /** @param {KeyboardEvent} event */
  function key(event) {
    const { key, code, keyCode, location, repeat } = event;
    const isShortcut = (event.ctrlKey || event.metaKey) && !event.getModifierState("AltGraph");
    if (key === "Escape" && event.shiftKey) return keys.blur();
    // A paste, and what an input method composes, arrive as text.
    if (event.isComposing || ["Dead", "Process", "Unidentified"].includes(key) || (isShortcut && key.toLowerCase() === "v")) return;
    event.preventDefault();
    const text = key === "Enter" ? "\r" : !isShortcut && [...key].length === 1 ? key : "";
    const type = event.type === "keyup" ? "keyUp" : text ? "keyDown" : "rawKeyDown";
    const modifiers = text && key !== "Enter" ? modifiersOf(event) & 8 : modifiersOf(event); // Alt and AltGr have made the character
    send({ type: "key", event: { type, key, code, text, location, modifiers, windowsVirtualKeyCode: keyCode, autoRepeat: repeat } });
  }
  keys.addEventListener("keydown", key);
  keys.addEventListener("keyup", key);

  function flush() {
    const characters = [...keys.value];
    keys.value = "";
    while (characters.length > 0) send({ type: "text", text: characters.splice(0, piece).join("") });
  }
  keys.addEventListener("input", (event) => event instanceof InputEvent && event.isComposing || flush());
  keys.addEventListener("compositionend", flush);
}

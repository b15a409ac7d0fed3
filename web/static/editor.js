// Makes a text area fit for code.

const indent = "    ";

/**
 * Has Tab indent and Shift+Tab outdent. After Escape they move the focus, so that the keyboard is not trapped.
 * @param {HTMLTextAreaElement} area
 */
export function indentWithTab(area) {
  let escaped = false;
  area.addEventListener("blur", () => (escaped = false));
  area.addEventListener("keydown", (event) => {
    if (event.key !== "Tab" && event.key !== "Shift") escaped = event.key === "Escape";
    if (event.key !== "Tab" || escaped || event.ctrlKey || event.altKey || event.metaKey) return;
    event.preventDefault();
    const { value, selectionStart: start, selectionEnd: end } = area;
    if (start === end && !event.shiftKey) return type(indent);
    const first = value.slice(0, start).lastIndexOf("\n") + 1;
    const last = `${value}\n`.indexOf("\n", Math.max(start, end - 1));
    const lines = value.slice(first, last);
    const changed = event.shiftKey ? lines.replace(/^(?: {1,4}|\t)/gm, "") : lines.replace(/^(?=.)/gm, indent);
    if (changed === lines) return undefined;
    area.setSelectionRange(first, last);
    type(changed);
    const caret = Math.max(first, start + changed.length - lines.length);
    return start === end ? area.setSelectionRange(caret, caret) : area.setSelectionRange(first, first + changed.length);
  });
}

/**
 * Unlike setting the value, this can be undone with Ctrl+Z.
 * @param {string} text
 */
function type(text) {
  document.execCommand(text ? "insertText" : "delete", false, text);
}

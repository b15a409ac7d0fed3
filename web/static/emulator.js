// xterm.js, set up to follow the colour scheme. The server decides its size, since others may view the same terminal.

/**
 * What the page's classic scripts define, if they loaded.
 * @typedef {object} Globals
 * @property {typeof import("@xterm/xterm").Terminal} Terminal
 * @property {typeof import("@xterm/addon-fit")} FitAddon
 * @property {typeof import("@xterm/addon-unicode11")} Unicode11Addon
 */

const scrollbackLines = 10_000;
/** The server's limit on columns and on rows. */
const maxSize = 1000;

/** xterm.js's own palette is for a dark background. */
const lightColours = {
  red: "#b3261e", green: "#17713d", yellow: "#8a6100", blue: "#1f5fbf", magenta: "#8a3ab0", cyan: "#0b7180",
  brightRed: "#c9372c", brightGreen: "#1c7f46", brightYellow: "#96690a", brightBlue: "#2a6bd0", brightMagenta: "#9b47c4", brightCyan: "#0d7d8e",
};

/**
 * Returns the terminal, and a function that gives the size that would fill the element. Throws if xterm.js has not loaded.
 * @param {HTMLElement} element
 */
export function openEmulator(element) {
  const { Terminal, FitAddon, Unicode11Addon } = /** @type {Partial<Globals>} */ (/** @type {unknown} */ (window));
  if (!Terminal || !FitAddon || !Unicode11Addon) {
    const sources = [...document.scripts].filter((script) => script.integrity).map((script) => new URL(script.src).host);
    const remote = sources.find((host) => host !== location.host);
    throw new Error(remote
      ? `Cannot load xterm.js from ${remote}: it is unreachable, or a file failed its integrity check. Build Sandhost with "make build" and npm to embed it.`
      : "Cannot load xterm.js from this server.");
  }
  const style = getComputedStyle(document.documentElement);
  const dark = matchMedia("(prefers-color-scheme: dark)");
  const theme = () => ({
    ...(dark.matches ? {} : lightColours),
    background: style.getPropertyValue("--sunken"), foreground: style.getPropertyValue("--text"),
    cursor: style.getPropertyValue("--accent"), selectionBackground: "#e0a03c55",
  });
  const terminal = new Terminal({
    allowProposedApi: true, // for the Unicode tables
    fontFamily: style.getPropertyValue("--mono"), fontSize: 14, lineHeight: 1.15,
    minimumContrastRatio: 4.5, scrollback: scrollbackLines, theme: theme(),
  });
  dark.addEventListener("change", () => (terminal.options.theme = theme()));
  const fit = new FitAddon.FitAddon();
  terminal.loadAddon(fit);
  terminal.loadAddon(new Unicode11Addon.Unicode11Addon());
  terminal.unicode.activeVersion = "11";
  terminal.open(element);
  fit.fit();
  const room = () => {
    const { cols = 0, rows = 0 } = fit.proposeDimensions() ?? {};
    // A frame that is hidden has no size to ask for.
    return element.clientWidth && cols && rows ? { cols: Math.min(cols, maxSize), rows: Math.min(rows, maxSize) } : undefined;
  };
  return { terminal, room };
}

/**
 * Says whether data is the emulator's answer to a query, rather than a key.
 * @param {string} data
 */
export const isAnswer = (data) => data.startsWith("\x1b") && /^(\[[?>]?[\d;]*(c|n|R|t|\$y)$|\[[IO]$|[P\]].)/.test(data.slice(1));

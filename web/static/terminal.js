// The terminal page: joins the emulator to a connection, and shows its state.

import { Connection } from "./connection.js";
import { byId, setText, typed } from "./dom.js";
import { isAnswer, openEmulator } from "./emulator.js";
import { messageOf } from "./format.js";

/** Characters of output that may wait to be drawn. A flood beyond it is skipped. */
const maxBacklog = 4 << 20;
const maxPaste = 4 << 20;
/** The server's limit on columns and on rows. */
const maxSize = 1000;

/**
 * @param {string} text empty to clear it
 * @param {[label: string, act: () => void]} [remedy]
 */
function showProblem(text, remedy) {
  byId("problem").hidden = !text;
  setText(byId("problem-text"), text);
  const button = byId("retry");
  button.hidden = !remedy;
  [button.textContent, button.onclick] = remedy ?? ["", null];
}

/** @type {(text: string, tone?: string) => void} */
function showState(text, tone = "") {
  setText(byId("state"), text);
  byId("state").className = `badge ${tone}`;
}

/** @param {import("@xterm/xterm").Terminal} terminal */
function run(terminal) {
  let backlog = 0;
  let skipping = false;
  // A replay holds old queries, whose answers would be typed into the shell,
  // and the protocol does not mark its end. So nothing is answered until the
  // user has typed, and all that the server had sent by then has been drawn.
  /** @type {"watching" | "syncing" | "answering"} */
  let phase = "watching";

  const sendSize = () => connection.send("resize", { cols: Math.min(terminal.cols, maxSize), rows: Math.min(terminal.rows, maxSize) });
  const connect = () => {
    showProblem("");
    showState("Connecting");
    terminal.focus();
    void connection.open();
  };
  const connection = new Connection(new URLSearchParams(location.search).get("session_id") ?? "", {
    joined(id) {
      phase = "watching";
      terminal.write("\x1bc"); // a reset, queued behind older output, so that the replay doubles nothing
      history.replaceState(null, "", `?${new URLSearchParams({ session_id: id })}`);
      document.title = `${id} · Sandhost`;
      setText(byId("session"), id);
      sendSize();
    },
    output(text) {
      if (backlog > maxBacklog) {
        if (!skipping) terminal.write("\x18\r\n[output came too fast to draw, and some was skipped]\r\n");
        skipping = true;
        return;
      }
      skipping = false;
      backlog += text.length;
      terminal.write(text, () => (backlog -= text.length));
    },
    pong: () => terminal.write("", () => phase === "syncing" && (phase = "answering")),
    refused: (cause) => showProblem(cause, ["Dismiss", dismiss]),
    state(state, cause = "") {
      switch (state) {
        case "connected":
          showState("Connected", "good");
          return showProblem("");
        case "reconnecting":
          showState("Reconnecting");
          return showProblem(cause);
        case "exited":
          showState("Exited", "bad");
          showProblem("The shell has exited, or its session was closed.", ["Start a new shell", connect]);
          return byId("home").focus();
        case "unknown":
          showState("Unknown session", "bad");
          return showProblem(`There is no session "${connection.id}". It may have expired or been closed.`, ["Start a new session", () => location.assign("terminal")]);
        case "failed":
          showState("Not connected", "bad");
          return showProblem(cause, ["Try again", connect]);
      }
    },
  });
  const dismiss = () => {
    showProblem("");
    terminal.focus();
  };

  terminal.onResize(sendSize);
  terminal.onData((data) => {
    if (data.length > maxPaste) return showProblem("A paste may have 4 Mi characters. Upload a file in the console instead.", ["Dismiss", dismiss]);
    if (phase !== "answering" && isAnswer(data)) return;
    if (phase === "watching") {
      phase = "syncing";
      connection.send("ping", 0);
    }
    connection.input(data);
  });
  terminal.attachCustomKeyEventHandler((event) => {
    if (!event.ctrlKey || !event.shiftKey || (event.code !== "Period" && event.code !== "KeyC")) return true;
    event.preventDefault();
    if (event.type !== "keydown") return false;
    if (event.code === "Period") byId("home").focus();
    else document.execCommand("copy"); // the Clipboard API needs HTTPS
    return false;
  });
  const reader = typed("reader", HTMLInputElement);
  reader.onchange = () => (terminal.options.screenReaderMode = reader.checked);
  connect();
}

try {
  run(openEmulator(byId("terminal")));
} catch (error) {
  showState("Not loaded", "bad");
  showProblem(messageOf(error), ["Reload", () => location.reload()]);
}

// The terminal page: joins the emulator to a connection, and shows its state.

import { get, sandbox, server } from "./api.js";
import { Connection } from "./connection.js";
import { byId, setText, typed } from "./dom.js";
import { isAnswer, openEmulator } from "./emulator.js";
import { messageOf } from "./format.js";

const maxPaste = 4 << 20;
/** Milliseconds for which the window must keep a size before the server hears of it. */
const resizePause = 100;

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

/** @param {string} id */
async function showSession(id) {
  setText(byId("session"), id);
  const name = (await get(`${server}v1/sandboxes/${sandbox}`).catch(() => null))?.name || sandbox;
  setText(byId("sandbox"), name);
  document.title = `${name} · ${id} · Sandhost`;
}

/** @param {ReturnType<typeof openEmulator>} emulator */
function run({ terminal, room }) {
  // Each viewer's emulator would answer a program's queries, and those answers are typed into the
  // session. So one who only watches stays silent.
  let hasTyped = false;
  let resizing = 0;

  /** @type {typeof showProblem} */
  const tell = (text, remedy) => {
    // The notice keeps clear of the cursor.
    byId("problem").classList.toggle("low", terminal.buffer.active.cursorY < terminal.rows / 2);
    showProblem(text, remedy);
  };
  const dismiss = () => {
    showProblem("");
    terminal.focus();
  };
  const showSharing = () => {
    const { cols = 0, rows = 0 } = room() ?? {};
    byId("shared").hidden = terminal.cols >= cols && terminal.rows >= rows;
    setText(byId("shared"), `${terminal.cols} × ${terminal.rows}, to fit a smaller viewer`);
  };
  const sendSize = () => {
    const size = room();
    if (size) connection.send("resize", size);
  };
  /** @param {"open" | "restart"} how */
  const connect = (how) => {
    dismiss();
    showState("Connecting");
    void connection[how]();
  };
  /** @type {[string, () => void]} */
  const newShell = ["Start a new shell", () => connect("restart")];

  const connection = new Connection(new URLSearchParams(location.search).get("session_id") ?? "", {
    joined(id) {
      hasTyped = false;
      history.replaceState(null, "", `?${new URLSearchParams({ session_id: id })}`);
      void showSession(id);
      sendSize();
    },
    screen({ cols, rows, text }) {
      // The size changes in its turn, after the output that was meant for the old one.
      terminal.write("", () => terminal.resize(cols, rows));
      terminal.write(text, showSharing);
    },
    output: (text) => terminal.write(text),
    sync: (answer) => terminal.write("", answer),
    held(reason) {
      showState(reason ? "Held" : "Connected", reason ? "" : "good");
      tell(reason && `This line waits for an operator's approval: ${reason}`, ["Withdraw (Ctrl-C)", () => {
        connection.input("\x03");
        terminal.focus();
      }]);
      if (!reason) sendSize(); // a withdrawal drops the messages that waited behind the line
    },
    refused: (cause) => tell(cause, ["Dismiss", dismiss]),
    state(state, cause = "") {
      switch (state) {
        case "connected":
          showState("Connected", "good");
          return tell("");
        case "reconnecting":
          showState("Reconnecting");
          return tell(cause);
        case "exited":
          showState("Exited", "bad");
          tell(cause, newShell);
          return byId("home").focus();
        case "unknown":
          showState("Unknown session", "bad");
          return tell(cause, newShell);
        case "failed":
          showState("Not connected", "bad");
          return tell(cause, ["Try again", () => connect("open")]);
      }
    },
  });

  new ResizeObserver(() => {
    clearTimeout(resizing);
    resizing = window.setTimeout(sendSize, resizePause);
  }).observe(byId("terminal"));
  terminal.onData((data) => {
    if (data.length > maxPaste) return tell("A paste may have 4 Mi characters. Upload a file in the console instead.", ["Dismiss", dismiss]);
    hasTyped ||= !isAnswer(data);
    if (hasTyped) connection.input(data);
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
  connect("open");
}

try {
  run(openEmulator(byId("terminal")));
} catch (error) {
  showState("Not loaded", "bad");
  showProblem(messageOf(error), ["Reload", () => location.reload()]);
}

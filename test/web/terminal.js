import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { test } from "node:test";
import { api, assertInert, eventually, markup, newPage, open, proxy, shows, signIn, workspace } from "./support.js";
import { enter, printed, reloadsAlike, resize, rowsOf, screenOf, settlesOn } from "./terminal-support.js";

test("typing, Unicode, resizing, a large paste, and leaving by keyboard", async (t) => {
  const page = await open(t, "terminal");
  await enter(page, "echo $((6*7))é日本🙂");
  await printed(page, "42é日本🙂");
  // The cursor's column tells that each took two cells, and that live queries are answered.
  await enter(page, String.raw`printf '\r日🙂\e[6n'; read -rsd R at; echo "column $(cut -d';' -f2 <<<"$at")"`);
  await printed(page, "column 5");

  const rows = () => page.locator(".xterm-rows > div").count();
  const before = await rows();
  await page.setViewportSize({ width: 600, height: 500 });
  await eventually(async () => (await rows()) < before);
  await enter(page, "echo rows=$(stty size)");
  await printed(page, `rows=${await rows()} `);

  const text = "a🙂".repeat(300_000);
  await enter(page, `stty raw -echo; echo go$((1+1)); head -c ${Buffer.byteLength(text)} >pasted; stty sane; echo got$((1+1))`);
  await printed(page, "go2");
  await page.locator(".xterm-helper-textarea").evaluate((field, pasted) => {
    const clipboardData = new DataTransfer();
    clipboardData.setData("text/plain", pasted);
    field.dispatchEvent(new ClipboardEvent("paste", { clipboardData }));
  }, text);
  await printed(page, "got2");
  assert.ok((await readFile(`${workspace}/pasted`, "utf8")) === text, "the paste arrived changed");

  await page.keyboard.press("Control+Shift+Period");
  assert.equal(await page.locator(":focus").getAttribute("id"), "home");
});

test("taking over a session, reconnecting, and the shell's exit", async (t) => {
  await api("POST", "v1/shell/exec", { id: markup, command: String.raw`who=agent; printf 'once%s\e[6n\e[c\e]11;?\a\n' 1` });
  const page = await open(t, `terminal?${new URLSearchParams({ session_id: markup })}`);
  await printed(page, "once1");
  await enter(page, "echo first-$who");
  await printed(page, /^first-agent/);

  const reconnected = page.waitForEvent("websocket");
  await fetch(`${proxy}/drop`);
  await reconnected;
  await api("POST", "v1/shell/exec", { id: markup, command: "echo missed$((1+1))" });
  await printed(page, "missed2");
  await enter(page, "echo second-$who");
  await printed(page, /^second-agent/);
  const screen = await page.locator(".xterm-rows").innerText();
  assert.equal(screen.match(/once1/g)?.length, 1, screen);
  assert.doesNotMatch(screen, /not found|rgb:|\d;\d+[Rc]/);
  assert.equal(new URL(page.url()).searchParams.get("session_id"), markup);
  await assertInert(page);

  await enter(page, "exit");
  await shows(page, "#state", "Exited");
  await page.getByRole("button", { name: "Start a new shell" }).click();
  // The shell may have exited, and taken the focus, before Enter came up. Until a key does, xterm.js ignores inserted text.
  await page.keyboard.press("Shift");
  await enter(page, "echo third-$who-");
  await printed(page, /^third--/);

  await page.goto(`${proxy}/box/terminal/?session_id=nobody`);
  await shows(page, "[role=alert]", 'There is no session "nobody"');
});

test("a plain build loads xterm.js from the CDN, or says that it cannot", async (t) => {
  const page = await newPage(t);
  await page.goto(`${proxy}/plain/terminal`);
  await shows(page, "[role=alert]", "Cannot load xterm.js from cdn.jsdelivr.net");

  let addition = "\n/* changed */";
  await page.route("https://cdn.jsdelivr.net/**", async (route) => {
    const path = new URL(route.request().url()).pathname.replace(/^\/npm\/(.+)@[\d.]+\//, "$1/");
    const body = (await readFile(`../../web/node_modules/${path}`, "utf8")) + addition;
    await route.fulfill({ body, contentType: path.endsWith(".css") ? "text/css" : "text/javascript", headers: { "Access-Control-Allow-Origin": "*" } });
  });
  await page.reload();
  await shows(page, "[role=alert]", "integrity check");

  addition = "";
  await page.reload();
  await signIn(page);
  await enter(page, "echo cdn$((1+1))");
  await printed(page, "cdn2");
  assert.ok(new URL(page.url()).searchParams.get("session_id"));
});

test("a flood ends with its end and a prompt, and Ctrl-C stops one", async (t) => {
  const page = await open(t, "terminal");
  await enter(page, "PS1='ready> '; seq 3000000; echo END$((1+1))");
  await printed(page, /^END2/);
  await eventually(async () => (await screenOf(page)).endsWith("2999999\n3000000\nEND2\nready>"));

  // A page that draws slowly is sent no more than it can take.
  const devtools = await page.context().newCDPSession(page);
  await devtools.send("Emulation.setCPUThrottlingRate", { rate: 4 });
  await enter(page, String.raw`yes $'\e[32mflood\e[m'`);
  await printed(page, /^flood/);
  await page.keyboard.press("Control+c");
  await devtools.send("Emulation.setCPUThrottlingRate", { rate: 1 });
  await enter(page, "echo stopped$((1+1))");
  await printed(page, /^stopped2/);
});

test("a reload shows the same screen after resizes with wrapped lines", async (t) => {
  const page = await open(t, "terminal");
  await resize(page, 700, 600);
  const words = "word日本 ".repeat(14);
  await enter(page, String.raw`PS1='\[\e[1;34m\]ready>\[\e[m\] '; clear; echo first`);
  await printed(page, /^first/);
  await enter(page, `echo ${words}end$((1+1))`);
  await printed(page, "end2");
  await page.keyboard.insertText(`: ${words}unsent`);
  await printed(page, "unsent");
  await resize(page, 1500, 800);
  const wide = `first\nready> echo ${words}end$((1+1))\n${words}end2\nready> : ${words}unsent`;
  await settlesOn(page, wide);
  await reloadsAlike(page);
  await resize(page, 420, 700);
  await resize(page, 1500, 800);
  await settlesOn(page, wide);
  await reloadsAlike(page);
});

test("a reload in a full-screen program keeps its screen, its modes and what is under it", async (t) => {
  const page = await open(t, "terminal");
  await enter(page, "PS1='ready> '; seq -f 'line %g of a long file, with enough words in it to fill most of one row' 20000 >long; clear; echo under$((1+1))");
  await printed(page, /^under2/);
  await enter(page, "vim -u NONE -N -n long");
  await printed(page, "line 1 of");
  // The upper window is drawn once, and then a megabyte follows.
  await enter(page, ":split | wincmd j | for i in range(1000) | exe 'normal! 19jzt' | redraw | endfor | echo 'paged' . 2");
  await printed(page, "paged2");
  await reloadsAlike(page);
  await printed(page, "line 1 of");
  await enter(page, ":qa");
  await settlesOn(page, "under2\nready> vim -u NONE -N -n long\nready>");

  // This one never redraws. It reads a cursor key, whose code depends on a mode.
  await enter(page, String.raw`printf '\e[?1049h\e[?1h\e[H\e[44mheader\e[K\e[m\e[3;9r\e[9H'; seq 200000; read -rsn3 key; printf '\e[r\e[?1l\e[?1049l%q\n' "$key"`);
  await printed(page, /^200000/);
  await reloadsAlike(page);
  await printed(page, /^header/);
  await page.keyboard.press("ArrowUp");
  await printed(page, String.raw`$'\EOA'`);
  await printed(page, /^under2/);
});

test("a second viewer's size goes when it goes, and no viewer sees the line that an exec types", async (t) => {
  const exec = async (/** @type {string} */ command) => (await api("POST", "v1/shell/exec", { id: "shared", command })).output;
  await exec("PS1='a-prompt-that-is-longer-than-the-narrow-window-is-wide> '");
  const first = await open(t, "terminal?session_id=shared");
  await eventually(async () => (await exec("stty size")) === `${await rowsOf(first)} ${(await exec("tput cols")).trim()}\n` && (await rowsOf(first)) !== 40);
  const own = await exec("stty size");

  const second = await newPage(t);
  await second.setViewportSize({ width: 330, height: 600 });
  await second.goto(first.url());
  await signIn(second);
  await shows(first, "#shared", "smaller viewer");
  assert.notEqual(await exec("stty size"), own);
  await exec("echo narrow$((1+1))");
  for (const page of [first, second]) {
    await printed(page, /^narrow2/);
    const screen = (await screenOf(page)).replace(/\s/g, "");
    assert.match(screen, /wide>sttysize\d+a-prompt[a-z-]+>echonarrow\$\(\(1\+1\)\)narrow2/);
    assert.doesNotMatch(screen, /builtin|sandhost/);
  }

  await second.close();
  await eventually(async () => (await exec("stty size")) === own);
  await first.locator("#shared").waitFor({ state: "hidden" });
  assert.doesNotMatch((await screenOf(first)).replace(/\s/g, ""), /builtin|sandhost/);
});

test("a new shell after a stop, and errors that end the reconnecting", async (t) => {
  await api("POST", "v1/sandboxes", { name: "stoppable" });
  const page = await open(t, "sandboxes/stoppable/terminal");
  await enter(page, "mkdir deep; cd deep; export kept=yes; echo moved$((1+1))");
  await printed(page, /^moved2/);
  for (const reload of [false, true]) {
    await api("POST", "v1/sandboxes/stoppable/stop");
    await shows(page, "#state", "Exited");
    if (reload) await page.reload();
    await page.getByRole("button", { name: "Start a new shell" }).click();
    await enter(page, `echo ${reload}-$kept-$(basename "$PWD")`);
    await printed(page, `${reload}-yes-deep`);
  }

  await api("DELETE", "v1/sandboxes/stoppable");
  // The socket closes before the record goes, so the page may offer a shell first.
  await page.locator("#retry:visible").click();
  await shows(page, "[role=alert]", 'There is no sandbox "stoppable"');
  await page.goto(`${proxy}/box/sandboxes/never/terminal`);
  await shows(page, "[role=alert]", 'There is no sandbox "never"');
  await shows(page, "#state", "Not connected");

  for (const status of [403, 503]) {
    await page.route("**/tickets", (route) => route.fulfill({ status, json: { message: `refused with ${status}` } }));
    await page.goto(`${proxy}/box/terminal`);
    await shows(page, "#state", "Not connected");
    await shows(page, "[role=alert]", `refused with ${status}`);
  }
});

test("a held line says so, and Ctrl-C withdraws it with what was typed behind it", async (t) => {
  await api("POST", "v1/sandboxes", { name: "guarded", template: "guarded" });
  const page = await open(t, "sandboxes/guarded/terminal");
  await enter(page, "touch deploy-1");
  await shows(page, "[role=alert]", "waits for an operator's approval");
  await page.keyboard.insertText("touch behind");
  await page.keyboard.press("Enter");
  await page.keyboard.press("Control+c");
  await shows(page, "[role=alert]", "withdrawn");
  assert.deepEqual((await api("GET", "v1/holds")).holds, []);

  await enter(page, "touch deploy-2; echo files: *");
  await shows(page, "#state", "Held");
  await api("POST", `v1/holds/${(await api("GET", "v1/holds")).holds[0].id}/approve`);
  await printed(page, /^files: deploy-2\s*$/);
  await page.locator("#problem").waitFor({ state: "hidden" });
});

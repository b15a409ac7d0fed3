// Starts Chromium. It is driven through a pipe, so it has no debugging port that anything else could reach.
"use strict";

const { spawn } = require("node:child_process");
const { X509Certificate } = require("node:crypto");
const fs = require("node:fs");
const { homedir, hostname } = require("node:os");
const path = require("node:path");

/**
 * @typedef {object} Options As the plugin writes them to options.json.
 * @property {string} executable
 * @property {string[] | null} args
 * @property {boolean} no_sandbox
 * @property {string} homepage
 * @property {string} lang
 * @property {string} ui_lang
 * @property {string} user_agent
 * @property {number} width
 * @property {number} height
 * @property {string} downloads
 * @property {number} timeout In milliseconds.
 * @property {string[] | null} url_blocklist
 * @property {string[] | null} url_allowlist
 */

const NAMES = ["chromium", "chromium-browser", "google-chrome-stable", "google-chrome"];
const MAC_CHROME = "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome";
const CACHE_BYTES = 64 << 20;
const KEPT_STDERR = 1500;
/** A sandbox that has had a secret header has this file. Its first certificate is the CA for the secrets' hosts. */
const CA_BUNDLE = "/run/sandhost/ca-bundle.pem";

/** Holds the profile, and downloads until they are whole. */
const HOME = path.join(homedir(), ".config/sandhost-browser");

function findChromium() {
  const folders = (process.env.PATH ?? "").split(path.delimiter).filter(path.isAbsolute);
  const found = [...NAMES.flatMap((name) => folders.map((folder) => path.join(folder, name))), MAC_CHROME].find(fs.existsSync);
  if (!found) throw new Error("this sandbox has no Chromium; run `apt-get install chromium` in its image or, if it has none, on the server");
  return found;
}

/** @param {Options} options */
function flags(options) {
  return [
    "--headless",
    "--remote-debugging-pipe",
    `--user-data-dir=${HOME}/profile`,
    `--disk-cache-size=${CACHE_BYTES}`,
    `--window-size=${options.width},${options.height}`,
    `--screen-info={${options.width}x${options.height}}`,
    `--lang=${options.ui_lang || options.lang.split(",")[0]}`,
    `--accept-lang=${options.lang}`,
    ...(options.user_agent ? [`--user-agent=${options.user_agent}`] : []),
    ...(options.no_sandbox || process.getuid?.() === 0 ? ["--no-sandbox"] : []),
    ...["--no-first-run", "--disable-infobars", "--no-default-browser-check", "--hide-crash-restore-bubble", "--password-store=basic", "--use-mock-keychain", "--mute-audio"],
    // It makes no requests of its own, and leaves no crash dumps.
    ...["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-breakpad", "--disable-field-trial-config"],
    "--component-updater=url-source=data:,",
    "--disable-features=Translate,MediaRouter,OptimizationHints,AutofillServerCommunication,NetworkTimeServiceQuerying,PaintHolding",
    // A tab that is not in front works as well as the one that is.
    ...["--disable-background-timer-throttling", "--disable-backgrounding-occluded-windows", "--disable-renderer-backgrounding"],
    // Playwright needs these three.
    ...["--disable-back-forward-cache", "--disable-popup-blocking", "--allow-pre-commit-input"],
    ...["--disable-dev-shm-usage", "--disable-gpu", "--disable-smooth-scrolling"],
    ...(options.args ?? []),
    "about:blank",
  ];
}

/**
 * Has the profile trust the sandbox's CA, and no longer that of an earlier start. Chromium reads no PEM bundle, and
 * its folder of policies may be read-only, so this sets the preference behind the policy CACertificates.
 */
function trustSandboxCA() {
  const file = `${HOME}/profile/Default/Preferences`;
  const authorities = fs.existsSync(CA_BUNDLE) ? [new X509Certificate(fs.readFileSync(CA_BUNDLE)).raw.toString("base64")] : [];
  let preferences;
  try {
    preferences = JSON.parse(fs.readFileSync(file, "utf8"));
  } catch {
    // The file is missing or damaged, and Chromium too would start from its defaults.
  }
  if (authorities.length === 0 && !preferences?.certificates?.ca_certificates?.length) return;
  fs.mkdirSync(path.dirname(file), { recursive: true });
  fs.writeFileSync(`${file}.new`, JSON.stringify({ ...preferences, certificates: { ...preferences?.certificates, ca_certificates: authorities } }), { mode: 0o600 });
  fs.renameSync(`${file}.new`, file);
}

/**
 * Starts Chromium, and returns the two ends of its pipe. When it ends this process does too,
 * and prints the end of Chromium's stderr unless that exited with 0.
 * @param {Options} options
 */
function launch(options) {
  const program = options.executable || findChromium();
  fs.mkdirSync(`${HOME}/profile`, { recursive: true, mode: 0o700 });
  // Chromium never breaks a lock with another host's name, as a fork or a new container finds it. In a confined sandbox, every lock is stale.
  const lock = `${HOME}/profile/SingletonLock`;
  const holder = fs.lstatSync(lock, { throwIfNoEntry: false })?.isSymbolicLink() ? fs.readlinkSync(lock) : "";
  if (process.env.SANDBOX_ID || !holder.startsWith(`${hostname()}-`)) fs.rmSync(lock, { force: true });
  trustSandboxCA();

  const locale = (options.ui_lang || options.lang.split(",")[0]).replace("-", "_");
  const child = spawn(program, flags(options), { stdio: ["ignore", "ignore", "pipe", "pipe", "pipe"], env: { ...process.env, LANGUAGE: locale } });
  let stderr = "";
  child.stderr?.on("data", (chunk) => (stderr = (stderr + chunk).slice(-KEPT_STDERR)));
  child.on("error", (error) => {
    console.error(`${program} cannot be run: ${error.message}`);
    process.exit(1);
  });
  child.on("exit", (code, signal) => {
    if (code !== 0) console.error(`${stderr}\nChromium ended with ${signal ?? `exit code ${code}`}`);
    process.exit(code === 0 ? 0 : 1);
  });
  const input = /** @type {import("node:stream").Writable} */ (child.stdio[3]);
  const output = /** @type {import("node:stream").Readable} */ (child.stdio[4]);
  for (const end of [input, output]) end.on("error", () => {}); // its exit follows
  return { input, output };
}

module.exports = { HOME, launch };

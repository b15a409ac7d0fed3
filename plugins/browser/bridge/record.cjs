// Records the active tab as a video. Chromium encodes it, in a hidden page, so no ffmpeg is needed.
"use strict";

const fs = require("node:fs/promises");
const path = require("node:path");
const { setTimeout: sleep } = require("node:timers/promises");
const { Failure, invalid } = require("./failure.cjs");
const { resolve } = require("./files.cjs");
const { Screencast } = require("./screencast.cjs");

/** @typedef {import("./browser.cjs").Browser} Browser */
/** @typedef {{action: string, save_path?: string, duration: number, fps: number, quality: number}} Input */

const MAX_SECONDS = 3600;
const MAX_FPS = 60;
/** @type {Record<string, string>} */
const TYPES = { ".webm": "video/webm;codecs=vp8", ".mp4": "video/mp4" };

/**
 * Runs in the hidden page, and returns the encoder. Each method returns in base64 the video that is new.
 * @param {{mimeType: string, width: number, height: number, videoBitsPerSecond: number}} options
 */
function createEncoder({ width, height, ...options }) {
  const { MediaStreamTrackGenerator } = /** @type {any} */ (globalThis);
  const track = new MediaStreamTrackGenerator({ kind: "video" });
  const frames = track.writable.getWriter();
  const recorder = new MediaRecorder(new MediaStream([track]), /** @type {MediaRecorderOptions} */ ({ ...options, videoKeyFrameIntervalDuration: 2000 }));
  const canvas = new OffscreenCanvas(width, height);
  const pen = /** @type {OffscreenCanvasRenderingContext2D} */ (canvas.getContext("2d", { alpha: false }));
  /** @type {Blob[]} */
  const pieces = [];
  recorder.ondataavailable = ({ data }) => pieces.push(data);
  let encoding = false;
  recorder.onstart = () => (encoding = true);
  recorder.start(1000);
  const take = () => new Promise((done) => {
    const reader = new FileReader();
    reader.onload = () => done(String(reader.result).split(",")[1] ?? "");
    reader.readAsDataURL(new Blob(pieces.splice(0)));
  });
  return {
    /** @param {string} jpeg Empty if the picture has not changed. */
    async frame(jpeg) {
      if (jpeg) {
        const picture = await createImageBitmap(new Blob([Uint8Array.from(atob(jpeg), (byte) => byte.charCodeAt(0))]));
        const scale = Math.min(width / picture.width, height / picture.height);
        pen.fillRect(0, 0, width, height);
        pen.drawImage(picture, 0, 0, picture.width * scale, picture.height * scale);
        picture.close();
      }
      await frames.write(new VideoFrame(canvas, { timestamp: performance.now() * 1000 }));
      return take();
    },
    isEncoding: () => encoding,
    pause: () => (recorder.pause(), take()),
    resume: () => (recorder.resume(), take()),
    stop: () => new Promise((done) => ((recorder.onstop = done), recorder.stop())).then(take),
  };
}

class Recording {
  /** @type {"recording" | "paused" | "stopped"} */
  status = "recording";
  frames = 0;
  size = 0;
  /** The time recorded, without pauses. */
  milliseconds = 0;
  /** @type {Promise<void> | undefined} */
  finished;

  /**
   * @param {Browser} browser
   * @param {Input} input
   */
  constructor(browser, input) {
    this.browser = browser;
    this.fps = Math.min(input.fps, MAX_FPS);
    this.quality = input.quality;
    this.path = resolve(input.save_path || `recording-${new Date().toISOString().replace(/[:.]/g, "-")}.webm`);
    this.mimeType = TYPES[path.extname(this.path).toLowerCase()];
    if (!this.mimeType) throw invalid("save_path", "must end in .webm or .mp4");
  }

  /**
   * Records until the status is "stopped", or for some seconds.
   * @param {number} seconds
   * @param {() => void} begun Is called after the first frame.
   */
  async run(seconds, begun) {
    const { hub, options: { width, height } } = this.browser;
    let { data: picture } = await this.browser.read((_, tab) => tab.session.call("Page.captureScreenshot", { format: "jpeg", quality: this.quality }));
    await fs.mkdir(path.dirname(this.path), { recursive: true });
    const file = await fs.open(this.path, "w");
    const screencast = new Screencast(this.browser, this.quality, ({ data }) => (picture = data));
    const hidden = hub.root.call("Target.createTarget", { url: "about:blank", hidden: true, background: true });
    try {
      const session = await hub.attach((await hidden).targetId);
      const evaluate = async (/** @type {string} */ expression) => {
        const { result, exceptionDetails } = await session.call("Runtime.evaluate", { expression, awaitPromise: true, returnByValue: true });
        if (exceptionDetails) throw new Failure(500, `Chromium cannot encode ${this.mimeType}: ${result.description}`);
        return result.value;
      };
      const encode = async (/** @type {string} */ call) => void (this.size += (await file.write(Buffer.from(await evaluate(`encoder.${call}`), "base64"))).bytesWritten);
      const videoBitsPerSecond = 200_000 + 40_000 * this.quality;
      await evaluate(`void (globalThis.encoder = (${createEncoder})(${JSON.stringify({ mimeType: this.mimeType, width, height, videoBitsPerSecond })}))`);
      for (let paused = false; this.status !== "stopped" && this.milliseconds < seconds * 1000; ) {
        const start = performance.now();
        if (paused !== (this.status === "paused")) {
          paused = !paused;
          await encode(paused ? "pause()" : "resume()");
        }
        if (!paused) {
          screencast.follow();
          const changed = picture;
          picture = "";
          await encode(`frame("${changed}")`);
          if (++this.frames === 1) begun();
        }
        await sleep(Math.max(start + 1000 / this.fps - performance.now(), 0));
        if (!paused) this.milliseconds += performance.now() - start;
      }
      await encode("resume()");
      // The encoder takes a while to start, and a stop before then would leave an empty file.
      for (const deadline = performance.now() + this.browser.options.timeout; !(await evaluate("encoder.isEncoding()")); await sleep(1000 / this.fps)) {
        if (performance.now() > deadline) throw new Failure(504, "Chromium did not begin to encode the video");
        await encode(`frame("")`);
      }
      await encode("stop()");
    } finally {
      this.status = "stopped";
      screencast.stop();
      await file.close();
      await hidden.then(({ targetId }) => hub.root.call("Target.closeTarget", { targetId }));
    }
  }

  describe() {
    return { status: this.status, save_path: this.path, duration: Math.round(this.milliseconds) / 1000, frames: this.frames, fps: this.fps, size: this.size };
  }
}

/**
 * The one that runs, or else the last.
 * @type {Recording | undefined}
 */
let latest;

/** @type {(browser: Browser, input: Input, seconds: number) => Promise<Recording>} */
async function start(browser, input, seconds) {
  if (latest && latest.status !== "stopped") throw new Failure(409, `a recording to ${latest.path} is under way; stop it first`);
  const recording = (latest = new Recording(browser, input));
  await new Promise((begun, failed) => {
    recording.finished = recording.run(seconds, () => begun(undefined)).finally(() => (recording.status = "stopped"));
    recording.finished.then(begun, failed);
  });
  return recording;
}

/** @type {import("./main.cjs").Operations} */
const operations = {
  async record(browser, /** @type {Input} */ input, { signal }) {
    switch (input.action) {
      case "status":
        return latest?.describe() ?? { status: "idle" };
      case "start":
        return (await start(browser, input, MAX_SECONDS)).describe();
      case "once": {
        const recording = await start(browser, input, input.duration);
        signal.addEventListener("abort", () => (recording.status = "stopped"));
        await recording.finished;
        return recording.describe();
      }
      case "stop": {
        const recording = latest;
        if (!recording) throw new Failure(409, "nothing has been recorded");
        recording.status = "stopped";
        await recording.finished;
        if (input.save_path && resolve(input.save_path) !== recording.path) browser.notes.add("The video is where its start said; save_path counts only there.");
        return recording.describe();
      }
      default:
        if (!latest || latest.status === "stopped") throw new Failure(409, "nothing is being recorded");
        latest.status = input.action === "pause" ? "paused" : "recording";
        return latest.describe();
    }
  },
};

module.exports = { operations };

// The event loop: ticks, timers, immediates and the host's jobs, in Node's order.
"use strict";

const { send, call, badType } = require("./host.cjs");
const { os, std } = engine;
const { queueMicrotask: enqueue } = globalThis;
const now = performance.now.bind(performance);

/** main.cjs and session.cjs say what these do. */
const hooks = {
  /** @type {(error: unknown) => void} */
  uncaught() {},
  /** Nothing is left to wait for. */
  idle() {},
  interrupted() {},
};

/** @typedef {() => void} Task */
/** @type {Task[]} */
let ticks = [];
/** @type {Task[]} This round's, the last first. */
let ready = [];
/** @type {Set<Timeout>} */
const immediates = new Set();
/** @type {Timeout[]} In their order of firing. */
const timers = [];
/** @type {Map<number, Timeout>} Those that have yet to fire. */
const active = new Map();
/** @type {Map<number, (reply: import("./host.cjs").Reply) => void>} */
const jobs = new Map();
let lastID = 0;
/** When this task first set a timer. Timers are ordered by it, so that a slow engine does not reorder them. */
let taskTime = 0;

/** Memory that is given up at the first uncaught error, so that "out of memory" can be reported too. */
const reserve = [new ArrayBuffer(1 << 20)];

/** @param {unknown} error */
function uncaught(error) {
  reserve.pop();
  hooks.uncaught(error);
}

/** @param {Task} task */
function guard(task) {
  try {
    task();
  } catch (error) {
    uncaught(error);
  }
}

/** @param {unknown} callback */
function checkCallback(callback) {
  if (typeof callback !== "function") throw badType("callback", "function", callback);
}

class Timeout {
  #id = ++lastID;
  #referenced = true;
  due = 0;
  order = 0;

  /**
   * @param {Function} callback
   * @param {unknown[]} args
   * @param {number} delay 0 for an immediate.
   * @param {boolean} [repeats]
   */
  constructor(callback, args, delay, repeats) {
    checkCallback(callback);
    this.delay = delay;
    this.fire = () => {
      if (!active.delete(this.#id)) return;
      if (repeats) this.refresh();
      callback.apply(this, args);
    };
    this.refresh();
  }

  refresh() {
    this.close();
    active.set(this.#id, this);
    if (this.delay === 0) return immediates.add(this), this;
    this.due = now() + this.delay;
    this.order = (taskTime ||= now()) + this.delay;
    let [low, high] = [0, timers.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (timers[middle].order <= this.order) low = middle + 1;
      else high = middle;
    }
    timers.splice(low, 0, this);
    return this;
  }

  close() {
    const at = active.delete(this.#id) && !immediates.delete(this) ? timers.indexOf(this) : -1;
    if (at >= 0) timers.splice(at, 1);
    return this;
  }

  ref() {
    return (this.#referenced = true), this;
  }
  unref() {
    return (this.#referenced = false), this;
  }
  hasRef() {
    return this.#referenced;
  }
  [Symbol.toPrimitive]() {
    return this.#id;
  }
}

const clamp = (/** @type {number} */ delay) => (delay >= 1 && delay < 2 ** 31 ? Math.trunc(delay) : 1);
const clear = (/** @type {unknown} */ timer) => void active.get(Number(timer))?.close();

/** @satisfies {Record<string, (callback: Function, ...rest: any[]) => unknown>} */
const globals = {
  setTimeout: (callback, delay, ...args) => new Timeout(callback, args, clamp(delay)),
  setInterval: (callback, delay, ...args) => new Timeout(callback, args, clamp(delay), true),
  setImmediate: (callback, ...args) => new Timeout(callback, args, 0),
  clearTimeout: clear,
  clearInterval: clear,
  clearImmediate: clear,
  queueMicrotask: (callback) => (checkCallback(callback), enqueue(() => guard(() => callback()))),
};

/** @type {(callback: Function, ...args: unknown[]) => void} */
function nextTick(callback, ...args) {
  checkCallback(callback);
  ticks.push(() => callback(...args));
}

/**
 * Has the host do something in the background.
 * @param {{op: string} & Record<string, unknown>} request
 * @param {string | Uint8Array | undefined} body
 * @param {(reply: import("./host.cjs").Reply) => void} done
 * @returns {() => void} Cancels the job. `done` is still called.
 */
function startJob(request, body, done) {
  const job = ++lastID;
  call({ ...request, job }, body);
  jobs.set(job, done);
  return () => void call({ op: "cancel", fd: job });
}

/** Fills `ready` for one round, and waits if there is nothing to do yet. */
function collect() {
  if (jobs.size === 0 && immediates.size === 0 && !timers.some((timer) => timer.hasRef())) return void ready.push(hooks.idle);
  const timeout = immediates.size > 0 ? 0 : Math.max(0, Math.ceil((timers[0]?.due ?? 2 ** 40) - now()));
  const reply = timeout > 0 || jobs.size > 0 ? send({ op: "wait", timeout }) : undefined;
  const time = now();
  const early = timers.findIndex((timer) => timer.due > time);
  for (const timer of timers.splice(0, early < 0 ? timers.length : early)) ready.push(() => timer.due <= time && timer.fire());
  const done = jobs.get(reply?.job ?? 0);
  if (reply?.job && done) {
    jobs.delete(reply.job);
    ready.push(() => done(reply));
  } else if (reply?.value) {
    ready.push(hooks.interrupted);
  }
  for (const immediate of immediates) ready.push(immediate.fire);
  immediates.clear();
  ready.reverse();
}

function runTask() {
  if (ticks.length === 0) {
    while (ready.length === 0) collect();
    taskTime = 0;
    guard(/** @type {Task} */ (ready.pop()));
  }
  while (ticks.length > 0) {
    const batch = ticks;
    ticks = [];
    batch.forEach(guard);
  }
}

// A task may run only once the promise jobs are finished, and the engine does not say
// when that is. It runs one job, and then calls step. So step queues a probe: if
// that is the very next job to run, there was no other.
/** @type {"unknown" | "probing" | "waiting" | "finished" | "checked"} */
let promiseJobs = "unknown";
let patience = 0;

function probe() {
  if (promiseJobs === "probing") {
    promiseJobs = "finished";
  } else if (patience-- > 0) {
    enqueue(probe);
  } else {
    promiseJobs = "unknown";
    os.setWriteHandler(1, step);
  }
}

function step() {
  try {
    advance();
  } catch (error) {
    // Not even the error could be reported, and the engine would go on without a loop.
    reserve.pop();
    std.err.puts(`node: ${error ?? "out of memory"}\n`);
    std.exit(1);
  }
}

function advance() {
  if (promiseJobs === "probing") {
    // There are others. Being called after each of them would be slow.
    [promiseJobs, patience] = ["waiting", 16];
    os.setWriteHandler(1, null);
  } else if (promiseJobs === "finished") {
    // On finding no job, the engine exits if a rejection is unhandled.
    promiseJobs = "checked";
  } else {
    const finished = promiseJobs !== "unknown";
    promiseJobs = "probing";
    if (finished) runTask();
    enqueue(probe);
  }
}

/** Reports whether the engine is running none of the program's code, but its check for unhandled rejections. */
const betweenTasks = () => promiseJobs === "checked";

/** @param {Task} main */
function start(main) {
  ready = [main];
  os.setWriteHandler(1, step);
}

module.exports = { hooks, globals, nextTick, startJob, start, checkCallback, betweenTasks, uncaught };

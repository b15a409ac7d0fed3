// A page's alert, confirm and prompt, which stop its scripts until they are answered.
"use strict";

/** @typedef {import("playwright-core").Dialog} Dialog */

class Dialogs {
  /** How many people and CDP clients are there to answer one. */
  attendants = 0;
  /**
   * The dialog of each page that is left to them.
   * @type {Map<import("playwright-core").Page | null, Dialog>}
   */
  open = new Map();
  #requests = 0;

  /** @param {import("./recent.cjs").Notes} notes */
  constructor(notes) {
    this.notes = notes;
  }

  /** @param {Dialog} dialog */
  opened(dialog) {
    const page = dialog.page();
    this.open.set(page, dialog);
    if (this.#requests > 0 || this.attendants === 0) void this.answerAll();
    // Nothing tells of a CDP client's answer, but the page's scripts then run again.
    else page?.evaluate("0").catch(() => {}).then(() => this.open.get(page) === dialog && this.open.delete(page));
  }

  /** Says no to each open dialog, except that a page may be left. */
  async answerAll() {
    const dialogs = [...this.open.values()];
    this.open.clear();
    for (const dialog of dialogs) {
      if (dialog.type() === "beforeunload") {
        await dialog.accept().catch(() => {}); // a client was quicker
      } else {
        this.notes.add(`The page's ${dialog.type()} dialog was dismissed. It said: ${JSON.stringify(dialog.message())}`);
        if (dialog.type() === "confirm") this.notes.add("To answer yes, evaluate `window.confirm = () => true` and repeat the action.");
        if (dialog.type() === "prompt") this.notes.add('To answer, evaluate `window.prompt = () => "TEXT"` and repeat the action.');
        await dialog.dismiss().catch(() => {}); // likewise
      }
    }
  }

  /**
   * Runs a request's work, which no dialog may hold up.
   * @template T
   * @param {() => Promise<T>} work
   */
  async unattended(work) {
    this.#requests++;
    try {
      await this.answerAll();
      return await work();
    } finally {
      this.#requests--;
    }
  }

  /**
   * Leaves dialogs to a client until it has gone.
   * @param {AbortSignal} gone
   */
  attend(gone) {
    this.attendants++;
    gone.addEventListener("abort", () => --this.attendants === 0 && void this.answerAll());
  }
}

module.exports = { Dialogs };

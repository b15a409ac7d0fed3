// Follows the picture of the active tab.
"use strict";

/** @typedef {{data: string, width: number, height: number}} Frame A JPEG in base64, and the size of the page that it shows. */

class Screencast {
  /** @type {import("./browser.cjs").Tab | undefined} */
  #tab;
  /** @type {Promise<import("./hub.cjs").Session | undefined> | undefined} */
  #session;

  /**
   * @param {import("./browser.cjs").Browser} browser
   * @param {number} quality
   * @param {(frame: Frame) => void} show Gets a frame whenever the picture changes.
   */
  constructor(browser, quality, show) {
    this.browser = browser;
    this.quality = quality;
    this.show = show;
  }

  /** Moves on to the active tab, if that is another by now. */
  follow() {
    const tab = this.browser.active;
    if (tab === this.#tab) return;
    this.stop();
    this.#tab = tab;
    this.#session = tab && this.#start(tab).catch(() => undefined); // the tab has closed
  }

  /** @param {import("./browser.cjs").Tab} tab */
  async #start(tab) {
    const session = await this.browser.hub.attach(tab.id);
    session.on("Page.screencastFrame", ({ data, metadata, sessionId }) => {
      session.call("Page.screencastFrameAck", { sessionId }).catch(() => {}); // likewise
      if (tab === this.#tab) this.show({ data, width: metadata.deviceWidth, height: metadata.deviceHeight });
    });
    // Only the tab in front is painted. This is not awaited, as a dialog holds it up.
    this.browser.hub.root.call("Target.activateTarget", { targetId: tab.id })
      .then(() => session.call("Page.startScreencast", { format: "jpeg", quality: this.quality }))
      .catch(() => this.#tab === tab && this.stop());
    return session;
  }

  stop() {
    void this.#session?.then((session) => session?.close());
    this.#tab = this.#session = undefined;
  }
}

module.exports = { Screencast };

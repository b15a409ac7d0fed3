// Keeps the page current while its tab is visible.

const interval = 1000;

/** @type {(isCurrent: () => boolean) => Promise<void>} */
let refresh = async () => {};
let round = 0;
let timer = 0;

/** Refreshes at once. A refresh that is under way is no longer current. */
export async function refreshNow() {
  const mine = ++round;
  clearTimeout(timer);
  if (document.hidden) return;
  const began = performance.now();
  await refresh(() => mine === round);
  // A slow server gets as long a rest as it took.
  if (mine === round) timer = setTimeout(refreshNow, Math.min(Math.max(interval, performance.now() - began), 5 * interval));
}

/** @param {typeof refresh} work must not throw, and should draw nothing once it is not current */
export function keepRefreshing(work) {
  refresh = work;
  document.addEventListener("visibilitychange", refreshNow);
  void refreshNow();
}

// The cases that this reader holds: the open one, and one more whose image loads meanwhile.

import { post, query, request } from "../api.js";
import { loadInput } from "../viewer/arrays.js";

const IDLE_MS = 10 * 60_000; // after this long without a touch, leases are left to run out
const FRESH_MS = 10_000; // a case held longer may no longer be the most urgent one
const LONGEST_RENEWAL_MS = 30_000;

export class Desk {
  #held = new Set();
  #ahead = Promise.resolve(null);
  #loaded = {}; // the last input fetched, and its case
  #touchedAt = Date.now();

  constructor(model, signal) {
    Object.assign(this, { model, signal });
    for (const type of ["keydown", "pointermove", "wheel"]) {
      addEventListener(type, () => (this.#touchedAt = Date.now()), { signal, passive: true });
    }
    signal.addEventListener("abort", () => this.#held.forEach((hold) => this.release(hold)));
  }

  get idle() {
    return Date.now() - this.#touchedAt > IDLE_MS;
  }

  /** The next hold, {claim, input, lost, onLost}, or null if no case came in `wait` seconds. */
  async take(wait = 0) {
    const ahead = await this.#ahead;
    this.#ahead = Promise.resolve(null);
    return (await this.#unlessStale(ahead)) ?? this.#claim(wait);
  }

  /** Fetch the next case's input. A pressing case goes straight back, for any free reader. */
  preload(onPressing) {
    const claimAhead = async () => {
      const hold = await this.#claim(0);
      if (!hold || hold.claim.urgency === "routine") return hold;
      onPressing(hold.claim.urgency);
      return this.release(hold);
    };
    this.#ahead = claimAhead().catch(() => null); // `take` will ask again, and report
  }

  /** Stop renewing a hold whose verdict is in. */
  settle(hold) {
    clearInterval(hold.renewal);
    this.#held.delete(hold);
  }

  async release(hold) {
    this.settle(hold);
    const { case_id, lease } = hold.claim;
    if (hold.lost || hold.sending) return null;
    // If this fails, the lease runs out by itself.
    return post(`/reviews/${case_id}/release`, { lease }, { keepalive: true }).catch(() => null);
  }

  async #unlessStale(hold) {
    const stale = hold && (hold.lost || Date.now() - hold.since > FRESH_MS);
    return stale ? this.release(hold) : hold;
  }

  async #claim(wait) {
    const path = `/reviews/claim${query({ model: this.model, wait })}`;
    // A call that is cut off may still win a lease, so only one that waits is ever cut off.
    const response = await request(path, { method: "POST", signal: wait ? this.signal : null });
    if (response.status === 204) return null;
    const claim = await response.json();
    const hold = { claim, since: Date.now(), lost: false };
    if (this.signal.aborted) return this.release(hold);

    if (this.#loaded.caseId !== claim.case_id) {
      this.#loaded = { caseId: claim.case_id, input: loadInput(claim.case_id) };
      this.#loaded.input.catch(() => (this.#loaded = {}));
    }
    hold.input = this.#loaded.input;
    // By the service's clock, which this computer's may not match.
    const term = Date.parse(claim.expires_at) - Date.parse(response.headers.get("Date"));
    const period = Math.min(Math.max(term / 5, 200) || Infinity, LONGEST_RENEWAL_MS);
    hold.renewal = setInterval(() => this.#renew(hold), period);
    this.#held.add(hold);
    return hold;
  }

  async #renew(hold) {
    if (this.idle || hold.sending) return;
    try {
      await post(`/reviews/${hold.claim.case_id}/renew`, { lease: hold.claim.lease });
    } catch (error) {
      if (error.status !== 409 || hold.sending || !this.#held.has(hold)) return;
      this.settle(hold);
      hold.lost = true;
      hold.onLost?.();
    }
  }
}

import type { InBackground } from "../claims/insist.js";
import type { CallbackRequest } from "../protocol/request.js";
import type { RunContext } from "../run/run-delivery.js";
import type { Events } from "../support/events.js";
import type { Lifetime } from "./lifetime.js";
import type { Slots } from "./slots.js";

/** What travels the pipeline with one request. */
export class RequestContext implements RunContext {
  readonly request: CallbackRequest;
  readonly events: Events;
  readonly awaitDeferred: boolean;
  readonly inBackground: InBackground;
  readonly #slots: Slots;
  #hasSlot = false;

  constructor(request: CallbackRequest, events: Events, lifetime: Lifetime, slots: Slots) {
    this.request = request;
    this.events = events;
    this.inBackground = lifetime.inBackground;
    this.#slots = slots;
    // Asked for first, so that the result is recorded even if the caller hangs up mid-handler.
    const hostRefused = request.waitUntil ? !lifetime.extendHost(request.waitUntil) : false;
    this.awaitDeferred = hostRefused || Boolean(request.awaitDeferred);
  }

  /** Takes a slot if one is free. */
  takeFreeSlot(): boolean {
    this.#hasSlot = this.#slots.takeFree();
    return this.#hasSlot;
  }

  /** Waits for a slot, and gives whether one came in time. */
  async waitForSlot(maxWaitMs: number): Promise<boolean> {
    this.#hasSlot = await this.#slots.waitForOne(maxWaitMs);
    return this.#hasSlot;
  }

  /** Gives the slot back, if the request still has one. */
  onWorkEnded(): void {
    if (this.#hasSlot) this.#slots.release();
    this.#hasSlot = false;
  }
}

import { headers, type MsgHdrs } from '@nats-io/transport-node';

// NATS does not report that an actor died while handling a request. So the handler of a request with this header sends
// empty heartbeat messages with the same header until it replies. If the value is `IMMEDIATE_HEARTBEAT`, the first
// heartbeat is sent on receipt. Any message to a heartbeat's reply subject cancels the request.
export const HEARTBEAT_HEADER = 'Kachi-Pulse';
export const IMMEDIATE_HEARTBEAT = 'now';
export const HEARTBEAT_INTERVAL_MS = 500;
/** A request fails after this long without a heartbeat, whatever its own timeout. */
export const HEARTBEAT_TIMEOUT_MS = 2500;

export function createHeartbeatHeaders(value = '1'): MsgHdrs {
  const header = headers();
  header.set(HEARTBEAT_HEADER, value);
  return header;
}

export const HEARTBEAT_HEADERS: MsgHdrs = createHeartbeatHeaders();

/** A request gets a reply or a heartbeat within this time, unless its queue group chose a frozen member. */
const RESEND_TIMEOUT_MS = HEARTBEAT_INTERVAL_MS + 150;
const FAST_RESEND_TIMEOUT_MS = 150;
const FAST_RESEND_PERIOD_MS = 10_000;

/**
 * Decides when to resend a request that gets no heartbeat. A queue group keeps choosing a frozen member until the
 * server's pings disconnect it. So for `FAST_RESEND_PERIOD_MS` after a missed heartbeat, requests ask for an immediate
 * acknowledgement and are resent sooner.
 */
export class ResendPolicy {
  #lastMissedHeartbeatAt = Number.NEGATIVE_INFINITY;

  get isFastResendActive(): boolean {
    return performance.now() - this.#lastMissedHeartbeatAt < FAST_RESEND_PERIOD_MS;
  }

  /** Timeout for the next heartbeat, after which the request is resent. Only the first heartbeat can be immediate. */
  getTimeoutMs(isAcknowledged: boolean): number {
    return this.isFastResendActive && !isAcknowledged ? FAST_RESEND_TIMEOUT_MS : RESEND_TIMEOUT_MS;
  }

  /** Timeouts within one heartbeat interval are ignored, or a busy cluster would stay in fast resend indefinitely. */
  recordTimeout(elapsedMs: number): void {
    if (elapsedMs > HEARTBEAT_INTERVAL_MS) this.#lastMissedHeartbeatAt = performance.now();
  }
}

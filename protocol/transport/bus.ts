import {
  createInbox,
  headers,
  type Msg,
  type MsgHdrs,
  type NatsConnection,
  PermissionViolationError,
  type Subscription,
} from '@nats-io/transport-node';
import { formatMessage } from '../catalog/index.ts';
import { type ErrorBody, KachiError, NoRespondersError } from '../errors.ts';
import { KIB, MIB } from '../units.ts';
import { decode, pack } from './codec.ts';
import { type ConnectionOptions, connectToNats } from './connection.ts';
import type { Endpoint, ReplyOf, RequestOf } from './endpoint.ts';
import {
  createHeartbeatHeaders,
  HEARTBEAT_HEADER,
  HEARTBEAT_HEADERS,
  HEARTBEAT_TIMEOUT_MS,
  IMMEDIATE_HEARTBEAT,
  ResendPolicy,
} from './heartbeat.ts';
import { createReplySecret, decryptReply, REPLY_SECRET_HEADER } from './reply-cipher.ts';
import { DEFAULT_PREFIX, getActorInboxPrefix, getEndpointSubject } from './subjects.ts';

export interface BusOptions extends ConnectionOptions {
  /** The first token of every subject. Default: `kachi`. */
  prefix?: string;
  /** Receive replies in an inbox that the query user cannot read. Requires the operator's permissions. */
  privateInbox?: boolean;
}

export interface RequestOptions {
  /** The id of the target actor, for a subject with a `*`. */
  to?: string;
  timeoutMs?: number;
  /**
   * Hides the reply from the NATS user `query`, which can read the shared inbox. The reply is encrypted, unless this
   * connection has a private inbox.
   */
  isConfidential?: boolean;
  /** Timeout for the next heartbeat. Default: `HEARTBEAT_TIMEOUT_MS`. */
  heartbeatTimeoutMs?: number;
  /** Polled at each heartbeat. Once it returns true, the request fails and its handler is cancelled. */
  isCancelled?(): boolean;
}

interface SendRequestOptions extends Pick<RequestOptions, 'heartbeatTimeoutMs' | 'isCancelled'> {
  canResend?: boolean;
  replySecret?: string;
}

interface PendingRequest {
  subject: string;
  resolve(message: Msg): void;
  reject(error: KachiError): void;
  timer: NodeJS.Timeout;
  deadline: number;
  lastHeartbeatAt: number;
  /** Whether a heartbeat has arrived since the last check. `isAcknowledged` is whether any has. */
  hasRecentHeartbeat: boolean;
  isAcknowledged: boolean;
  /** The request's body, if it may be resent. */
  resendBody: Uint8Array | undefined;
  replySecret: string | undefined;
  heartbeatTimeoutMs: number;
  isCancelled: (() => boolean) | undefined;
}

const SHARED_INBOX_PREFIX = '_INBOX';
const NO_RESPONDERS = 503;
const HEADER_RESERVE_BYTES = KIB;
const PARTS_HEADER = 'Kachi-Parts';
const PARTS_TTL_MS = 30_000;

/**
 * A NATS connection with Kachi's request-reply protocol.
 *
 * A message over the server's size limit is sent in parts: the sender publishes only the header `Kachi-Parts: <bytes>
 * <inbox>`, and the receiver requests the bytes at each offset from that inbox. Pulling delivers all parts to the queue
 * group member that received the header.
 *
 * Public requests are idempotent, so one that gets no heartbeat is resent, and the first reply wins.
 */
export class Bus {
  readonly nats: NatsConnection;
  readonly prefix: string;
  readonly #inboxPrefix: string;
  readonly #inbox: string;
  readonly #replySecret = createReplySecret();
  readonly #pendingRequests = new Map<string, PendingRequest>();
  readonly #resendPolicy = new ResendPolicy();
  #requestCount = 0;
  #isConnected = true;

  static async connect(options: BusOptions): Promise<Bus> {
    const prefix = options.prefix ?? DEFAULT_PREFIX;
    const inboxPrefix = options.privateInbox ? getActorInboxPrefix(prefix) : SHARED_INBOX_PREFIX;
    return new Bus(await connectToNats(options, inboxPrefix), prefix, inboxPrefix);
  }

  private constructor(nats: NatsConnection, prefix: string, inboxPrefix: string) {
    this.nats = nats;
    this.prefix = prefix;
    this.#inboxPrefix = inboxPrefix;
    this.#inbox = createInbox(inboxPrefix);
    nats.subscribe(`${this.#inbox}.*`, {
      callback: (error, message) => (error ? undefined : this.#handleReply(message)),
    });
    void this.#monitorConnection();
  }

  get isConnected(): boolean {
    return this.#isConnected;
  }

  /** The maximum body size of one NATS message on this server. */
  get maxBytes(): number {
    return (this.nats.info?.max_payload ?? MIB) - HEADER_RESERVE_BYTES;
  }

  async request<E extends Endpoint>(
    endpoint: E,
    request: RequestOf<E>,
    options: RequestOptions = {},
  ): Promise<ReplyOf<E>> {
    const bytes = pack(request);
    checkSize(bytes.length, endpoint.maxRequestBytes);
    const subject = getEndpointSubject(this.prefix, endpoint, options.to);
    const timeoutMs = options.timeoutMs ?? endpoint.timeoutMs;
    const replySecret =
      options.isConfidential && this.#inboxPrefix === SHARED_INBOX_PREFIX ? this.#replySecret : undefined;
    const { heartbeatTimeoutMs, isCancelled } = options;
    const canResend = endpoint.access === 'public';
    const message = await this.#sendRequest(subject, bytes, timeoutMs, {
      canResend,
      replySecret,
      heartbeatTimeoutMs,
      isCancelled,
    });
    const body = message.headers ? await this.readBody(message) : message.data;
    const reply = decode(replySecret ? decryptReply(body, replySecret) : body) as { error?: ErrorBody };
    if (reply.error) throw new KachiError(reply.error.code, reply.error.message, reply.error);
    return reply as ReplyOf<E>;
  }

  /** Publishes `bytes`, in parts if they don't fit in one message. */
  send(
    subject: string,
    bytes: Uint8Array,
    reply?: string,
    heartbeatMode?: typeof IMMEDIATE_HEARTBEAT,
    replySecret?: string,
  ): void {
    if (bytes.length <= this.maxBytes) {
      const header =
        heartbeatMode || replySecret ? createRequestHeaders(heartbeatMode, replySecret) : HEARTBEAT_HEADERS;
      this.nats.publish(subject, bytes, { reply, headers: reply ? header : undefined });
      return;
    }
    const inbox = createInbox(this.#inboxPrefix);
    const offer = this.nats.subscribe(inbox, {
      callback: (error, message) => {
        if (error) return;
        const start = Number(message.string());
        const end = start + this.maxBytes;
        message.respond(bytes.subarray(start, end));
        if (end >= bytes.length) stopServingParts();
      },
    });
    const expiry = setTimeout(stopServingParts, PARTS_TTL_MS).unref();
    function stopServingParts(): void {
      clearTimeout(expiry);
      offer.unsubscribe();
    }
    const header = reply ? createRequestHeaders(heartbeatMode, replySecret) : headers();
    header.set(PARTS_HEADER, `${bytes.length} ${inbox}`);
    this.nats.publish(subject, '', { reply, headers: header });
  }

  /** The whole body of a message, fetching its parts if it has any. */
  async readBody(message: Msg, maxBytes = Number.POSITIVE_INFINITY): Promise<Uint8Array> {
    const offer = message.headers?.get(PARTS_HEADER);
    if (!offer) {
      checkSize(message.data.length, maxBytes);
      return message.data;
    }
    const [size, inbox = ''] = offer.split(' ');
    checkSize(Number(size), maxBytes);
    if (!this.isInbox(inbox)) throw new KachiError('bad_request', `The ${PARTS_HEADER} header names no inbox.`);
    const parts: Uint8Array[] = [];
    for (let offset = 0; offset < Number(size);) {
      const { data } = await this.#sendRequest(inbox, Buffer.from(String(offset)), PARTS_TTL_MS);
      if (data.length === 0) throw new KachiError('bad_request', 'A part of the message is empty.');
      parts.push(data);
      offset += data.length;
    }
    return Buffer.concat(parts);
  }

  /**
   * Whether an actor may publish to a subject that a caller chose. Without this check the query user could
   * name a JetStream or Kachi subject as its reply address, and have an actor write there for it.
   */
  isInbox(subject: string): boolean {
    return /^[^\s$*>][^\s*>]*$/.test(subject) && !subject.startsWith(`${this.prefix}.`);
  }

  /** Calls `listener` for each message to a new inbox, including NATS's report of no responders. */
  subscribeToNewInbox(listener: () => void): Subscription {
    return this.nats.subscribe(createInbox(this.#inboxPrefix), {
      callback: (error) => (error ? undefined : listener()),
    });
  }

  /** Resolves once the server has all that was sent so far. */
  async flush(): Promise<void> {
    if (!this.#isConnected) throw createDisconnectedError();
    await this.nats.flush().catch(() => Promise.reject(createDisconnectedError()));
  }

  async close(): Promise<void> {
    await this.flush().catch(() => undefined);
    await this.nats.close();
  }

  #sendRequest(
    subject: string,
    bytes: Uint8Array,
    timeoutMs: number,
    { canResend = false, replySecret, heartbeatTimeoutMs = HEARTBEAT_TIMEOUT_MS, isCancelled }: SendRequestOptions = {},
  ): Promise<Msg> {
    return new Promise((resolve, reject) => {
      if (!this.#isConnected) throw createDisconnectedError();
      const reply = `${this.#inbox}.${(this.#requestCount++).toString(36)}`;
      this.send(
        subject,
        bytes,
        reply,
        canResend && this.#resendPolicy.isFastResendActive ? IMMEDIATE_HEARTBEAT : undefined,
        replySecret,
      );
      const timer = this.#scheduleCheck(
        reply,
        Math.min(timeoutMs, canResend ? this.#resendPolicy.getTimeoutMs(false) : heartbeatTimeoutMs),
      );
      const now = performance.now();
      const times = {
        timer,
        deadline: now + timeoutMs,
        lastHeartbeatAt: now,
        hasRecentHeartbeat: false,
        isAcknowledged: false,
      };
      this.#pendingRequests.set(reply, {
        subject,
        resolve,
        reject,
        resendBody: canResend ? bytes : undefined,
        replySecret,
        heartbeatTimeoutMs,
        isCancelled,
        ...times,
      });
    });
  }

  /**
   * `setImmediate` runs the check after pending I/O, so a stall of this process is not mistaken for a missed heartbeat.
   */
  #scheduleCheck(reply: string, ms: number): NodeJS.Timeout {
    return setTimeout(() => setImmediate(() => this.#checkRequest(reply)), ms);
  }

  #checkRequest(reply: string): void {
    const pending = this.#pendingRequests.get(reply);
    if (!pending) return;
    const now = performance.now();
    const remainingMs = Math.min(pending.deadline, pending.lastHeartbeatAt + pending.heartbeatTimeoutMs) - now;
    if (remainingMs > 0) {
      const { subject, resendBody, hasRecentHeartbeat, isAcknowledged, lastHeartbeatAt } = pending;
      if (resendBody && !hasRecentHeartbeat && !this.nats.isClosed()) {
        this.#resendPolicy.recordTimeout(now - lastHeartbeatAt);
        this.send(subject, resendBody, reply, IMMEDIATE_HEARTBEAT, pending.replySecret);
      }
      pending.hasRecentHeartbeat = false;
      pending.timer = this.#scheduleCheck(
        reply,
        resendBody ? Math.min(remainingMs, this.#resendPolicy.getTimeoutMs(isAcknowledged)) : remainingMs,
      );
      return;
    }
    this.#pendingRequests.delete(reply);
    pending.reject(new KachiError('timeout', formatMessage('request.timeout', { subject: pending.subject })));
  }

  #handleReply(message: Msg): void {
    const pending = this.#pendingRequests.get(message.subject);
    const isHeartbeat = message.headers?.has(HEARTBEAT_HEADER);
    if (isHeartbeat && pending && !pending.isCancelled?.()) {
      Object.assign(pending, { lastHeartbeatAt: performance.now(), hasRecentHeartbeat: true, isAcknowledged: true });
      return;
    }
    // The request of this heartbeat is cancelled or no longer pending, and an empty response cancels its handler.
    // The query user may not publish to an actor's inbox, and cancels by disconnecting.
    if (isHeartbeat && message.reply?.startsWith(`${this.#inboxPrefix}.`)) message.respond();
    if (!pending) return;
    this.#pendingRequests.delete(message.subject);
    clearTimeout(pending.timer);
    if (isHeartbeat) {
      pending.reject(new KachiError('failed', formatMessage('request.cancelled', { subject: pending.subject })));
    } else if (message.headers?.code === NO_RESPONDERS) {
      pending.reject(new NoRespondersError(pending.subject));
    } else {
      pending.resolve(message);
    }
  }

  /** Rejects pending requests as soon as a disconnection or a permission error makes a reply impossible. */
  async #monitorConnection(): Promise<void> {
    for await (const status of this.nats.status()) {
      if (status.type === 'reconnect') this.#isConnected = true;
      if (status.type === 'disconnect') {
        this.#isConnected = false;
        this.#rejectPendingRequests(createDisconnectedError());
      }
      if (status.type === 'error' && status.error instanceof PermissionViolationError) {
        const { subject } = status.error;
        this.#rejectPendingRequests(
          new KachiError('denied', formatMessage('request.subjectDenied', { subject })),
          subject,
        );
      }
    }
    this.#isConnected = false;
    this.#rejectPendingRequests(createDisconnectedError());
  }

  #rejectPendingRequests(error: KachiError, subject?: string): void {
    for (const [reply, pending] of this.#pendingRequests) {
      if (subject !== undefined && pending.subject !== subject) continue;
      this.#pendingRequests.delete(reply);
      clearTimeout(pending.timer);
      pending.reject(error);
    }
  }
}

function createRequestHeaders(
  heartbeatMode: typeof IMMEDIATE_HEARTBEAT | undefined,
  replySecret: string | undefined,
): MsgHdrs {
  const header = createHeartbeatHeaders(heartbeatMode);
  if (replySecret) header.set(REPLY_SECRET_HEADER, replySecret);
  return header;
}

function createDisconnectedError(): KachiError {
  return new KachiError('unavailable', formatMessage('request.disconnected'));
}

function checkSize(bytes: number, limit: number): void {
  if (bytes <= limit) return;
  throw new KachiError('too_large', formatMessage('request.tooLarge', { byteCount: bytes, limit }));
}

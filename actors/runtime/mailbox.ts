import type { Msg, Subscription } from '@nats-io/transport-node';
import type { Logger } from 'pino';
import { formatMessage } from '../../protocol/catalog/index.ts';
import { KachiError } from '../../protocol/errors.ts';
import type { Bus } from '../../protocol/transport/bus.ts';
import { decode, detectMessageEncoding, type Encoding, encode } from '../../protocol/transport/codec.ts';
import type { Endpoint, ParsedRequestOf, ReplyOf } from '../../protocol/transport/endpoint.ts';
import {
  HEARTBEAT_HEADER,
  HEARTBEAT_HEADERS,
  HEARTBEAT_INTERVAL_MS,
  IMMEDIATE_HEARTBEAT,
} from '../../protocol/transport/heartbeat.ts';
import { encryptReply, isReplySecret, REPLY_SECRET_HEADER } from '../../protocol/transport/reply-cipher.ts';
import { getEndpointSubject } from '../../protocol/transport/subjects.ts';
import { validate } from '../../protocol/validation.ts';
import { BoundedQueue } from '../common/async/bounded-queue.ts';
import { Condition } from '../common/async/concurrency.ts';

/** `isCancelled` becomes true when the caller no longer waits for the reply. A handler may ignore it. */
export type Handler<E extends Endpoint> = (
  request: ParsedRequestOf<E>,
  isCancelled: () => boolean,
) => ReplyOf<E> | Promise<ReplyOf<E>>;

export interface MailboxOptions<E extends Endpoint> {
  /** This actor's id, for a subject with a `*`. Without it, actors share the subject as a queue group. */
  actorId?: string;
  /** The maximum number of concurrent handler calls. Default: 64. */
  concurrency?: number;
  /** The maximum number of running and queued requests. More are rejected as `overloaded`. Default: 1,024. */
  capacity?: number;
  /** The requests are long polls, so `close` does not wait for them. */
  isLongPoll?: boolean;
  /** Shrinks a reply that exceeds the server's payload limit, for callers that cannot receive a chunked one. */
  truncateReply?(reply: ReplyOf<E>, request: ParsedRequestOf<E>): ReplyOf<E>;
}

/**
 * The bounded queue in front of one handler. Each endpoint has its own, so that control messages never wait behind bulk
 * work. Any error in handling a request becomes its error reply.
 */
export class Mailbox<E extends Endpoint> {
  readonly #bus: Bus;
  readonly #log: Logger;
  readonly #endpoint: E;
  readonly #handler: Handler<E>;
  readonly #options: MailboxOptions<E>;
  readonly #queue: BoundedQueue;
  readonly #replied = new Condition();
  readonly #subscription: Subscription;
  /** The reply inboxes of the requests in progress, to ignore a request that is resent after a missed heartbeat. */
  readonly #activeInboxes = new Set<string>();

  constructor(bus: Bus, log: Logger, endpoint: E, options: MailboxOptions<E>, handler: Handler<E>) {
    this.#bus = bus;
    this.#log = log;
    this.#endpoint = endpoint;
    this.#handler = handler;
    this.#options = options;
    const subject = getEndpointSubject(bus.prefix, endpoint, options.actorId);
    this.#queue = new BoundedQueue({
      concurrency: options.concurrency ?? 64,
      capacity: options.capacity ?? 1024,
      overloadMessage: formatMessage('request.mailboxFull', { subject }),
    });
    this.#subscription = bus.nats.subscribe(subject, {
      queue: options.actorId === undefined ? 'actors' : undefined,
      callback: (error, message) => {
        if (!error) void this.#receive(message);
      },
    });
  }

  /** Unsubscribes, and waits up to `timeoutMs` for the requests in progress. */
  async close(timeoutMs: number): Promise<void> {
    if (this.#options.isLongPoll) return this.#subscription.unsubscribe();
    // Draining delivers the requests that the server had already sent, which would otherwise get no reply.
    this.#subscription.drain().catch(() => undefined);
    void this.#subscription.closed.then(() => this.#replied.notifyAll());
    await this.#replied.waitUntil(() => this.#subscription.isClosed() && this.#queue.load === 0, timeoutMs);
  }

  async #receive(message: Msg): Promise<void> {
    // A chunked message has no body to detect the encoding from. Only the typed client sends one, in MessagePack.
    const encoding = message.headers && message.data.length === 0 ? 'msgpack' : detectMessageEncoding(message.data);
    const inbox = message.reply && this.#bus.isInbox(message.reply) ? message.reply : undefined;
    const heartbeatInbox = message.headers?.has(HEARTBEAT_HEADER) ? inbox : undefined;
    if (heartbeatInbox && message.headers?.get(HEARTBEAT_HEADER) === IMMEDIATE_HEARTBEAT)
      this.#sendHeartbeat(heartbeatInbox);
    if (heartbeatInbox && this.#activeInboxes.has(heartbeatInbox)) return;
    let isCancelled = false;
    const stopHeartbeats = heartbeatInbox
      ? this.#startHeartbeats(heartbeatInbox, () => (isCancelled = true))
      : undefined;
    const secret = message.headers?.get(REPLY_SECRET_HEADER) ?? '';
    const isEncrypted = secret !== '' && isReplySecret(secret);
    let reply: Uint8Array;
    try {
      if (secret && !isEncrypted)
        throw new KachiError('bad_request', `The ${REPLY_SECRET_HEADER} header must be 64 hexadecimal digits.`);
      reply = await this.#queue.run(() => this.#handleRequest(message, encoding, () => isCancelled));
    } catch (error) {
      if (!(error instanceof KachiError)) this.#log.error({ err: error, subject: message.subject }, 'request failed');
      reply = encode({ error: KachiError.from(error).toJSON() }, encoding);
    }
    stopHeartbeats?.();
    if (inbox && !this.#bus.nats.isClosed()) this.#bus.send(inbox, isEncrypted ? encryptReply(reply, secret) : reply);
    this.#replied.notifyAll();
  }

  /** Sends heartbeats to `inbox`. Calls `onCancel` if the caller replies to one, or NATS reports "no responders". */
  #startHeartbeats(inbox: string, onCancel: () => void): () => void {
    let cancellation: Subscription | undefined;
    const timer = setInterval(() => {
      if (this.#bus.nats.isClosed()) return;
      cancellation ??= this.#bus.subscribeToNewInbox(onCancel);
      this.#sendHeartbeat(inbox, cancellation.getSubject());
    }, HEARTBEAT_INTERVAL_MS).unref();
    this.#activeInboxes.add(inbox);
    return () => {
      clearInterval(timer);
      cancellation?.unsubscribe();
      this.#activeInboxes.delete(inbox);
    };
  }

  #sendHeartbeat(inbox: string, reply?: string): void {
    if (!this.#bus.nats.isClosed()) this.#bus.nats.publish(inbox, '', { headers: HEARTBEAT_HEADERS, reply });
  }

  async #handleRequest(message: Msg, encoding: Encoding, isCancelled: () => boolean): Promise<Uint8Array> {
    const body = await this.#bus.readBody(message, this.#endpoint.maxRequestBytes);
    const { isTrusted, request: schema } = this.#endpoint;
    const request = (isTrusted ? decode(body) : validate(schema, decode(body))) as ParsedRequestOf<E>;
    let reply: ReplyOf<E> = await this.#handler(request, isCancelled);
    let bytes = encode(reply, encoding);
    while (bytes.length > this.#bus.maxBytes && this.#options.truncateReply) {
      reply = this.#options.truncateReply(reply, request);
      bytes = encode(reply, encoding);
    }
    if (bytes.length > this.#bus.maxBytes && encoding === 'json') {
      throw new KachiError('too_large', formatMessage('request.replyTooLarge', { byteCount: bytes.length }));
    }
    return bytes;
  }
}

import { formatMessage } from '../../../protocol/catalog/index.ts';
import { KachiError } from '../../../protocol/errors.ts';
import type { ReplicaStaleness } from '../../../protocol/messages/internal/shard.ts';
import type { Status } from '../../../protocol/messages/status.ts';
import type { Bus } from '../../../protocol/transport/bus.ts';
import type { Endpoint, ReplyOf, RequestOf } from '../../../protocol/transport/endpoint.ts';
import { HEARTBEAT_TIMEOUT_MS } from '../../../protocol/transport/heartbeat.ts';
import type { Membership } from '../../runtime/membership.ts';

/** If a replica has not replied after this delay, a hedged request goes to the next. The first reply wins. */
const HEDGE_DELAY_MS = 150;
/** The request timeout for a replica that has stopped publishing its status. */
const UNRESPONSIVE_TIMEOUT_MS = 500;

/** The heartbeat timeout for follow-up requests while another replica is available. */
const FAILOVER_HEARTBEAT_TIMEOUT_MS = 1500;
const QUERY_DEADLINE_MS = 10_000;
const DEADLINE_MARGIN_MS = 10;

/** The limits that all shard requests of one query share. */
export interface QueryContext {
  timeoutMs: number;
  /** The time at which the query expires, on the clock of `performance.now()`. */
  deadline: number;
  /** Whether the caller has cancelled the query, or the deadline has passed. */
  isCancelled(): boolean;
}

export function createQueryContext(
  isCallerGone: () => boolean = () => false,
  timeoutMs = QUERY_DEADLINE_MS,
): QueryContext {
  const deadline = performance.now() + timeoutMs;
  return { timeoutMs, deadline, isCancelled: () => isCallerGone() || performance.now() >= deadline };
}

/** Sends a request to one replica, since document ids are local to it. Resolves to undefined if the request fails. */
export type ReplicaClient = <E extends Endpoint>(endpoint: E, request: RequestOf<E>) => Promise<ReplyOf<E> | undefined>;

export interface ReplicaResponse<Reply> {
  reply: Reply;
  replica: ReplicaClient;
}

let roundRobinOffset = 0;

/** The replicas of one shard, with hedging and failover. An instance serves one query. */
export class ReplicaSet {
  readonly shard: number;
  /** Why the results lack this shard, or may lack some of its pages. */
  failure: string | undefined;
  readonly #bus: Bus;
  readonly #membership: Membership;
  readonly #context: QueryContext;
  /** Replicas that are unresponsive or not ready. They are tried last. */
  readonly #fallbackReplicas: Status<'shard'>[];
  /** In the order in which they are tried. */
  #replicas: Status<'shard'>[];

  constructor(
    bus: Bus,
    membership: Membership,
    shard: number,
    replicas: Status<'shard'>[],
    context = createQueryContext(),
  ) {
    this.#context = context;
    this.shard = shard;
    this.#bus = bus;
    this.#membership = membership;
    const first = shard === 0 ? ++roundRobinOffset : roundRobinOffset;
    const rotated = replicas.map((_, index) => replicas[(first + index) % replicas.length]);
    this.#fallbackReplicas = replicas.filter(
      (replica) => replica.state !== 'ready' || membership.isUnresponsive(replica),
    );
    this.#replicas = rotated.sort(
      (a, b) => Number(this.#fallbackReplicas.includes(a)) - Number(this.#fallbackReplicas.includes(b)),
    );
    if (replicas.length === 0) this.failure = formatMessage('query.noReplica');
  }

  /** Resolves to the first reply of an in-sync replica, else that of a possibly stale one, else undefined. */
  request<E extends Endpoint>(endpoint: E, request: RequestOf<E>): Promise<ReplicaResponse<ReplyOf<E>> | undefined> {
    const untried = [...this.#replicas];
    return new Promise((resolve, reject) => {
      let hedgeTimer: NodeJS.Timeout | undefined;
      let pendingCount = 0;
      let isSettled = false;
      let best: { from: Status<'shard'>; reply: ReplyOf<E> & ReplicaStaleness } | undefined;
      const settle = (): void => {
        isSettled = true;
        clearTimeout(hedgeTimer);
        resolve(best && this.#acceptReply(best.from, best.reply));
      };
      const fail = (error: unknown): void => {
        isSettled = true;
        clearTimeout(hedgeTimer);
        reject(error);
      };
      const hasHealthyCandidate = (): boolean => untried.length > 0 && !this.#fallbackReplicas.includes(untried[0]);
      const requestNext = (): void => {
        clearTimeout(hedgeTimer);
        const from = best && !hasHealthyCandidate() ? undefined : untried.shift();
        if (!from && pendingCount === 0) settle();
        if (!from) return;
        if (hasHealthyCandidate()) hedgeTimer = setTimeout(requestNext, HEDGE_DELAY_MS);
        pendingCount++;
        void this.#requestReplica(from, endpoint, request, HEARTBEAT_TIMEOUT_MS, () => isSettled).then((reply) => {
          pendingCount--;
          if (isSettled) return;
          if (reply) best = { from, reply };
          if (reply && !reply.mayBeStale) settle();
          else requestNext();
        }, fail);
      };
      requestNext();
    });
  }

  #acceptReply<Reply>(from: Status<'shard'>, reply: Reply & ReplicaStaleness): ReplicaResponse<Reply> {
    if (reply.mayBeStale) this.failure = formatMessage('query.staleReplica');
    this.#replicas = [from, ...this.#replicas.filter((other) => other !== from)];
    return {
      reply,
      replica: (endpoint, request) =>
        this.#requestReplica(
          from,
          endpoint,
          request,
          this.#replicas.length > 1 ? FAILOVER_HEARTBEAT_TIMEOUT_MS : HEARTBEAT_TIMEOUT_MS,
        ),
    };
  }

  async #requestReplica<E extends Endpoint>(
    replica: Status<'shard'>,
    endpoint: E,
    request: RequestOf<E>,
    heartbeatTimeoutMs: number,
    isSuperseded: () => boolean = () => false,
  ): Promise<(ReplyOf<E> & ReplicaStaleness) | undefined> {
    this.#throwIfCancelled();
    const options = {
      to: replica.id,
      // The margin prevents an early timer from reporting the query's deadline as a replica failure.
      timeoutMs: this.#membership.isUnresponsive(replica)
        ? UNRESPONSIVE_TIMEOUT_MS
        : this.#context.deadline - performance.now() + DEADLINE_MARGIN_MS,
      heartbeatTimeoutMs,
      isCancelled: () => isSuperseded() || this.#context.isCancelled(),
    };
    try {
      return (await this.#bus.request(endpoint, request, options)) as ReplyOf<E> & ReplicaStaleness;
    } catch (error) {
      if (isSuperseded()) return undefined;
      this.#throwIfCancelled();
      const { code } = KachiError.from(error);
      const isLastReplica = this.#replicas.every((other) => other === replica);
      // A lost connection or an exceeded limit is not a replica failure, so it is thrown instead of giving a partial
      // reply.
      if (!this.#bus.isConnected || code === 'too_large' || (code === 'overloaded' && isLastReplica)) throw error;
      this.#replicas = this.#replicas.filter((other) => other !== replica);
      if (this.#replicas.length === 0) this.failure = KachiError.from(error).message;
      return undefined;
    }
  }

  #throwIfCancelled(): void {
    if (!this.#context.isCancelled()) return;
    throw new KachiError('timeout', formatMessage('query.deadline', { timeoutMs: this.#context.timeoutMs }));
  }
}

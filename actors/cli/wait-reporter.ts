import { type KachiError, NoRespondersError } from '../../protocol/errors.ts';
import type { Status } from '../../protocol/messages/status.ts';
import type { Bus } from '../../protocol/transport/bus.ts';
import type { RetryListener } from '../../protocol/transport/retry.ts';
import { subscribeToStatus } from '../../protocol/transport/status-subscription.ts';
import { runPeriodically } from '../common/async/concurrency.ts';
import { UNRESPONSIVE_AFTER_MS } from '../runtime/membership.ts';
import { isStopRequested, printStderr, sanitizeText } from './terminal.ts';

/** Minimum duration of a cause before it is printed, which hides brief ones such as a process restart. */
const MIN_CAUSE_DURATION_MS = 1000;
const STATUS_CHECK_INTERVAL_MS = 250;
const STATUS_HINT = '"kachi status" shows the state of each process.';

/** Prints to standard error why a command is waiting: one line for each distinct cause. */
export class WaitReporter {
  readonly #causes = new Map<string, { firstSeenAt: number; lastSeenAt: number }>();
  readonly #printedKeys = new Set<string>();
  readonly #findOutage: () => string | undefined;

  /**
   * `findOutage` describes the current cluster-wide outage, if any. Its text replaces the errors that the outage
   * causes.
   */
  constructor(findOutage: () => string | undefined = () => undefined) {
    this.#findOutage = findOutage;
  }

  readonly onRetry: RetryListener = (error, elapsedMs) => {
    // A request that timed out has already waited for longer than the minimum duration.
    this.#recordCause(this.describeError(error), elapsedMs, error.code === 'timeout' ? 0 : MIN_CAUSE_DURATION_MS);
  };

  /** Describes the cause of a transient `error` and the next step. Errors that an actor sent already include both. */
  describeError(error: KachiError): string {
    const { code, message } = error;
    const outage = this.#findOutage();
    if (outage) return outage;
    if (code === 'timeout') return `${message} A process is overloaded or suspended. ${STATUS_HINT}`;
    if (!(error instanceof NoRespondersError)) return message;
    return `${message} Start it with "kachi up" or "kachi actor". ${STATUS_HINT}`;
  }

  /** Reports the causes that delay a write without failing a request, such as a full disk or a shard that is down. */
  watchStatus(bus: Bus): Disposable {
    const latestStatuses = new Map<string, { status: Status; receivedAt: number }>();
    const unsubscribe = subscribeToStatus(bus, (status) =>
      latestStatuses.set(`${status.kind}.${status.id}`, { status, receivedAt: performance.now() }),
    );
    const controller = new AbortController();
    void runPeriodically(STATUS_CHECK_INTERVAL_MS, controller.signal, () => {
      const minReceivedAt = performance.now() - UNRESPONSIVE_AFTER_MS;
      const liveStatuses = [...latestStatuses.values()].flatMap(({ status, receivedAt }) =>
        receivedAt >= minReceivedAt && status.state !== 'stopped' ? status : [],
      );
      const causes = bus.isConnected ? findWriteBlockers(liveStatuses) : ['The connection to NATS is down.'];
      for (const cause of causes) {
        this.#recordCause(this.#findOutage() ?? cause, 2 * STATUS_CHECK_INTERVAL_MS, MIN_CAUSE_DURATION_MS);
      }
    });
    return {
      [Symbol.dispose]() {
        controller.abort();
        unsubscribe();
      },
    };
  }

  /**
   * Prints `cause` once it has lasted for `minDurationMs`. Its duration is reset if it was last seen over `maxGapMs`
   * ago.
   */
  #recordCause(cause: string, maxGapMs: number, minDurationMs: number): void {
    // Numbers such as the free disk space change while the cause stays the same.
    const key = cause.replace(/\d+/g, '0');
    if (this.#printedKeys.has(key) || isStopRequested()) return;
    const now = performance.now();
    const previous = this.#causes.get(key);
    const firstSeenAt = previous && now - previous.lastSeenAt <= maxGapMs ? previous.firstSeenAt : now;
    this.#causes.set(key, { firstSeenAt, lastSeenAt: now });
    if (now - firstSeenAt < minDurationMs) return;
    this.#printedKeys.add(key);
    printStderr(`Waiting: ${sanitizeText(cause)}`);
  }
}

/** Returns the reasons why the actors with `statuses` cannot store a page or make it searchable. */
function findWriteBlockers(statuses: Status[]): string[] {
  const causes = statuses.flatMap(({ kind, problem }) =>
    problem && (kind === 'domain' || kind === 'shard') ? problem : [],
  );
  const replicas = statuses.filter((status) => status.kind === 'shard');
  const hasEveryShard = (layout: Status<'shard'>[]): boolean =>
    new Set(layout.map(({ shard }) => shard)).size === layout[0].shards;
  const isAnyLayoutComplete = (candidates: Status<'shard'>[]): boolean =>
    [...Map.groupBy(candidates, ({ layout }) => layout).values()].some(hasEveryShard);
  if (!isAnyLayoutComplete(replicas)) causes.push(`A shard is down or does not respond. ${STATUS_HINT}`);
  else if (!isAnyLayoutComplete(replicas.filter(({ state }) => state !== 'rebuilding')))
    causes.push(`A shard is being rebuilt from the stored pages. ${STATUS_HINT}`);
  return causes;
}

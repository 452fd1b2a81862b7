import { formatMessage } from '../../../protocol/catalog/index.ts';
import { KachiError } from '../../../protocol/errors.ts';
import type { RunSummary, Selection, SUBSCRIPTIONS_API, Watch } from '../../../protocol/messages/subscriptions.ts';
import type { ParsedRequestOf } from '../../../protocol/transport/endpoint.ts';
import { formatValue } from '../../../protocol/validation.ts';
import { KeyedSemaphore, Semaphore, sleep } from '../../common/async/concurrency.ts';
import { getOrigin, normaliseUrl } from '../../common/url/urls.ts';
import type { KeyReference } from '../../runtime/access-control.ts';
import { TABLES } from '../../runtime/state/tables.ts';
import type { AlertsContext } from '../context.ts';
import type { Outbox } from '../notifications/outbox.ts';
import { FAILED_JOB_RETRY_DELAY_MS, getNextDueTime, JobScheduler, type RecordUpdate } from '../scheduler.ts';
import type { WatchRecord } from '../schema.ts';
import {
  CREATED_BY_OPERATOR,
  createSubscriptionKey,
  describeSubscription,
  getSubscriptionId,
  parseRecipient,
  requireMatch,
  requireUnchanged,
  selectSubscriptions,
} from '../subscriptions/subscription.ts';
import { type CheckResult, MIN_FAILURES_TO_NOTIFY, WatchChecker } from './checker.ts';

const CHECK_CONCURRENCY = 256;
/** A domain actor sends a host one request at a time. More checks keep it busy while some wait for their refetch. */
const HOST_CHECK_CONCURRENCY = 6;

export type WatchRequest = ParsedRequestOf<typeof SUBSCRIPTIONS_API.addWatch>;

/** Subscriptions to the changes of a page. */
export class Watches {
  readonly scheduler: JobScheduler<WatchRecord, CheckResult>;
  checkCount = 0;
  readonly #context: AlertsContext;
  readonly #outbox: Outbox;
  readonly #checker: WatchChecker;

  constructor(context: AlertsContext, outbox: Outbox) {
    this.#context = context;
    this.#outbox = outbox;
    this.#checker = new WatchChecker(context, outbox);
    const hostSemaphores = new KeyedSemaphore(HOST_CHECK_CONCURRENCY);
    const semaphore = new Semaphore(CHECK_CONCURRENCY);
    this.scheduler = new JobScheduler(context, context.runtime.state.table<WatchRecord>(TABLES.watches), {
      limitConcurrency: ({ url }, run) => hostSemaphores.run(getOrigin(url), () => semaphore.run(run)),
      runJob: (key, watch) => this.#check(key, watch, watch.dueAt),
    });
  }

  async add(request: WatchRequest, creator = CREATED_BY_OPERATOR): Promise<Watch> {
    const { selector, ignore, exact, language, every: everyMs, wait } = request;
    const to = parseRecipient(request);
    const url = normaliseUrl(request.url) as string;
    const problem = selector && (await this.#checker.comparator.getSelectorError(selector));
    if (problem)
      throw new KachiError(
        'bad_request',
        formatMessage('alerts.invalidSelector', { selector: formatValue(selector), cause: problem }),
      );
    const key = createSubscriptionKey(to, creator, 'watch', url, selector);
    const options = { ignore, exact, everyMs, language };
    const watch = await this.scheduler.update(key, (current) => {
      if (!request.replace)
        requireUnchanged(current, options, formatMessage('alerts.watchName', { url: formatValue(url) }));
      const dueAt =
        current?.checkedAt === undefined ? Date.now() : Math.min(current.dueAt, getNextDueTime(url, everyMs));
      return { createdAt: Date.now(), ...current, url, selector, to, ...options, ...creator, dueAt };
    });
    if (watch.checkedAt !== undefined || wait === 0) return this.#describeWatch(key, watch);

    // If the first check fails or outlasts `wait`, the watch stays due, and a later check takes its baseline.
    const waiting = new AbortController();
    const firstCheck = this.scheduler.runIfDue(key).catch(() => undefined);
    await Promise.race([firstCheck, sleep(wait, waiting.signal)]);
    waiting.abort();
    return this.#describeWatch(key, (await this.scheduler.table.get(key)) ?? watch);
  }

  find(selection: Selection): Promise<[string, WatchRecord][]> {
    return selectSubscriptions(this.scheduler.table, selection, ({ url }, target) => url === normaliseUrl(target));
  }

  async describeAll(found: [string, WatchRecord][]): Promise<Watch[]> {
    const errors = await this.#outbox.getErrors();
    return Promise.all(
      found.map(async ([key, watch]) => ({
        ...(await this.#describeWatch(key, watch)),
        deliveryProblem: errors.get(key),
      })),
    );
  }

  isReadableWithKey(url: string, apiKey: KeyReference | undefined): Promise<boolean> {
    return this.#checker.isReadableWithKey(normaliseUrl(url) as string, apiKey);
  }

  async remove(key: string): Promise<void> {
    await this.scheduler.delete(key);
    await this.#checker.baselines.delete(key);
  }

  async checkNow(selection: Selection): Promise<RunSummary> {
    const found = await this.find(selection);
    requireMatch(found, 'watch', selection);
    const keys = found.map(([key]) => key);
    const since = Date.now();
    const checks = await Promise.all(
      keys.map((key) => this.scheduler.runNow(key, (_, watch) => this.#check(key, watch, since))),
    );
    const problems = found.flatMap(([key, { url }], index) => {
      const reason = checks[index]?.fields.problem;
      return reason ? [{ id: getSubscriptionId(key), target: url, reason }] : [];
    });
    const enqueuedIds = checks.flatMap((check) => check?.notificationId ?? []);
    const changed = checks.filter((check) => check?.fields.changedAt).length;
    return { checked: found.length, changed, problems, delivery: await this.#outbox.flush(enqueuedIds, keys) };
  }

  async #check(key: string, watch: WatchRecord, since: number): Promise<[RecordUpdate<WatchRecord>, CheckResult]> {
    // A watch that was removed during its last check may have left a baseline behind.
    if (watch.checkedAt === undefined && (await this.#checker.baselines.get(key))) {
      await this.#checker.baselines.delete(key);
    }
    const check = await this.#checker.check(key, watch, Math.max(since, (watch.checkedAt ?? 0) + 1));
    this.checkCount++;
    const mayBeTransient = (check.fields.failing?.count ?? MIN_FAILURES_TO_NOTIFY) < MIN_FAILURES_TO_NOTIFY;
    const retryAt = mayBeTransient ? Date.now() + FAILED_JOB_RETRY_DELAY_MS : Number.POSITIVE_INFINITY;
    const change = (current: WatchRecord): WatchRecord => ({
      ...current,
      ...check.fields,
      checkedAt: Date.now(),
      dueAt: Math.min(retryAt, getNextDueTime(current.url, current.everyMs)),
    });
    return [change, check];
  }

  async #describeWatch(key: string, watch: WatchRecord): Promise<Watch> {
    const { url, selector, ignore, exact, dueAt } = watch;
    return { ...(await describeSubscription(this.#context.links, key, watch, dueAt)), url, selector, ignore, exact };
  }
}

import { createHash, randomUUID } from 'node:crypto';
import { formatMessage } from '../../../protocol/catalog/index.ts';
import type { CheckedUrl } from '../../../protocol/messages/url-check.ts';
import { isGone } from '../../common/http/fetcher.ts';
import { compress } from '../../common/storage/compression.ts';
import { getSite, listEnclosingSites } from '../../common/url/domains.ts';
import type { KeyReference } from '../../runtime/access-control.ts';
import type { Table } from '../../runtime/state/table.ts';
import { TABLES } from '../../runtime/state/tables.ts';
import { type AlertsContext, findIndexedUrls } from '../context.ts';
import type { Outbox } from '../notifications/outbox.ts';
import type { Baseline, NotificationContent, WatchRecord } from '../schema.ts';
import { hashValues } from '../subscriptions/subscription.ts';
import { PageComparator } from './comparator.ts';
import type { ComparisonRequest, ComparisonResult } from './comparison.ts';
import { fetchIfModified, type TimedResponse } from './conditional-fetch.ts';
import { type FetchTarget, WatchFetcher } from './fetcher.ts';

/** A `failure` notification needs this many consecutive failures, over at least `MIN_FAILING_DURATION_MS`. */
export const MIN_FAILURES_TO_NOTIFY = 3;
const MIN_FAILING_DURATION_MS = 24 * 3_600_000;

export interface CheckResult {
  fields: Partial<WatchRecord>;
  /** The id of the notification that the check enqueued. */
  notificationId?: string;
}

const CLEARED_FAILURE = { problem: undefined, failing: undefined };

/** Checks one watched page, and enqueues a notification if it has changed. */
export class WatchChecker {
  readonly comparator = new PageComparator();
  readonly baselines: Table<Baseline>;
  readonly #context: AlertsContext;
  readonly #outbox: Outbox;
  readonly #fetcher: WatchFetcher;

  constructor(context: AlertsContext, outbox: Outbox) {
    this.#context = context;
    this.#outbox = outbox;
    this.#fetcher = new WatchFetcher(context.runtime.bus);
    this.baselines = context.runtime.state.table(TABLES.watchBaselines);
    context.runtime.onStop(() => this.comparator.close());
  }

  /** Uses only a response that was requested at `since` or later. */
  async check(key: string, watch: WatchRecord, since: number): Promise<CheckResult> {
    const { url, isVisitor, apiKey } = watch;
    const usesKey = await this.isReadableWithKey(url, apiKey);
    const target = { url, isNamed: !isVisitor, isPublicOnly: isVisitor && !usesKey };
    const knownValidators = watch.bodyHash === undefined ? undefined : watch.validators;
    const { response, validators } = await fetchIfModified(this.#fetcher.createSender(target, since), knownValidators);
    if (!response) return { fields: { ...CLEARED_FAILURE, validators } };
    const problem = describeFetchProblem(response, watch);
    if (problem) return this.#recordFailure(key, watch, problem, isGone(response.status));
    if (usesKey && response.url !== url && !(await this.isReadableWithKey(response.url, apiKey))) {
      const isAbsent = false;
      return this.#recordFailure(key, watch, formatMessage('alerts.unreadableRedirect'), isAbsent);
    }
    const bodyHash = createHash('sha256').update(response.body).digest('base64');
    const fields = { ...CLEARED_FAILURE, validators, bodyHash };
    if (bodyHash === watch.bodyHash) return { fields };

    const stored = await this.baselines.get(key);
    // A diff shows the old text too, so a baseline that was read with a key is discarded once those rights are gone.
    const hasLostRights = stored?.usesKey && !usesKey;
    // Version 0.1.0 has already compared this body, so it only replaces the baseline.
    const isAlreadyCompared = stored?.fetchedAt === undefined && bodyHash === watch.checksum;
    const baseline = hasLostRights || isAlreadyCompared ? undefined : stored;
    const result = await this.#compare(target, watch, response, baseline);
    if ('problem' in result) return this.#recordFailure(key, watch, result.problem, result.isAbsent);
    if (baseline?.fetchedAt !== undefined && !result.diff) {
      // A value that was ignored as volatile is an edit if it then stays, so the next check must compare again.
      return { fields: result.hasIgnoredValues ? { ...fields, bodyHash: undefined } : fields };
    }

    // The notification is stored first. After a crash before the baseline's update, the same diff gives the same id.
    let notificationId: string | undefined;
    if (baseline && result.diff) {
      const { lines, omitted, digest } = result.diff;
      notificationId = hashValues(key, baseline.revision, digest);
      const content = { kind: 'change', key, url, title: result.title, lines, omitted } as const;
      await this.#enqueueNotification(notificationId, watch, content, usesKey ? apiKey : undefined);
    }
    // An actor that stalled until its claim expired must not overwrite a newer baseline.
    const next = { revision: randomUUID(), text: result.text, fetchedAt: response.fetchedAt, usesKey };
    await this.baselines.update(key, (current) => (current?.revision === stored?.revision ? next : current));
    return { fields: notificationId ? { ...fields, changedAt: Date.now() } : fields, notificationId };
  }

  /**
   * Whether the index holds `url` in a private collection that `apiKey` reads now. Only such a page is fetched for a
   * visitor with its site's credentials: any other URL of that site could show what the key may not read.
   */
  async isReadableWithKey(url: string, apiKey: KeyReference | undefined): Promise<boolean> {
    const { runtime } = this.#context;
    const caller = apiKey && (await runtime.access.findKeyCaller(apiKey));
    const collections = caller?.collections?.filter((name) => !runtime.access.anonymous.collections.includes(name));
    return collections !== undefined && (await findIndexedUrls(runtime, [url], collections)).has(url);
  }

  /** Compares `response` with `baseline`. If they differ, a second fetch shows which values are volatile. */
  async #compare(
    target: FetchTarget,
    watch: WatchRecord,
    response: TimedResponse,
    baseline: Baseline | undefined,
  ): Promise<ComparisonResult> {
    const { url, selector, ignore, exact, changedAt, createdAt } = watch;
    const comparison: ComparisonRequest = {
      response,
      selector,
      encoding: this.#getEncoding(url),
      rules: { ignore, exact },
      baseline: baseline && {
        text: baseline.text,
        // A baseline is taken when its watch is created, and with each notification.
        fetchedAt: baseline.fetchedAt ?? changedAt ?? createdAt,
        hasInputLabels: baseline.fetchedAt !== undefined,
      },
    };
    const result = await this.comparator.compare(comparison);
    if (exact || 'problem' in result || !result.diff) return result;
    const secondResponse = await this.#fetcher.refetch(target, response);
    if (describeFetchProblem(secondResponse, watch) || secondResponse.url !== response.url) return result;
    return this.comparator.compare({ ...comparison, secondResponse });
  }

  #getEncoding(url: string): string | undefined {
    const { domains, crawl } = this.#context.runtime.settings;
    const sites = listEnclosingSites(url);
    return domains.find(({ seed }) => sites.includes(getSite(seed)))?.encoding ?? crawl.encoding;
  }

  /** Keeps the baseline. A page that is absent at its first check gets an empty one, so its appearance is a change. */
  async #recordFailure(key: string, watch: WatchRecord, problem: string, isAbsent: boolean): Promise<CheckResult> {
    if (isAbsent && watch.checkedAt === undefined) {
      await this.baselines.update(
        key,
        (baseline) => baseline ?? { revision: randomUUID(), text: compress(Buffer.alloc(0)), fetchedAt: Date.now() },
      );
    }
    const { since = Date.now(), count = 0, isTold: isNotified = false } = watch.failing ?? {};
    const isPersistent = count + 1 >= MIN_FAILURES_TO_NOTIFY && Date.now() - since >= MIN_FAILING_DURATION_MS;
    const notificationId = isPersistent && !isNotified ? hashValues(key, since) : undefined;
    if (notificationId)
      await this.#enqueueNotification(notificationId, watch, {
        kind: 'failure',
        key,
        url: watch.url,
        reason: problem,
        since,
      });
    return {
      fields: { problem, failing: { since, count: count + 1, isTold: isNotified || isPersistent } },
      notificationId,
    };
  }

  #enqueueNotification(
    id: string,
    { to, language }: WatchRecord,
    content: NotificationContent,
    apiKey?: KeyReference,
  ): Promise<void> {
    return this.#outbox.enqueue({ id, to, language, content, apiKey });
  }
}

function describeFetchProblem({ status, failure, isCut }: CheckedUrl, { isVisitor }: WatchRecord): string | undefined {
  // The full message contains an IP address, which would reveal the operator's network to a visitor.
  if (failure?.kind === 'private' && isVisitor) return formatMessage('alerts.privatePage');
  if (failure) return failure.message;
  if (status < 200 || status >= 300) return formatMessage('alerts.httpError', { status });
  return isCut ? formatMessage('alerts.pageTooLarge') : undefined;
}

import { formatMessage } from '../../../protocol/catalog/index.ts';
import { KachiError } from '../../../protocol/errors.ts';
import { subjectPath } from '../../../protocol/messages/notifications.ts';
import type { Profile, RunSummary, Selection, SUBSCRIPTIONS_API } from '../../../protocol/messages/subscriptions.ts';
import type { ParsedRequestOf } from '../../../protocol/transport/endpoint.ts';
import { formatValue } from '../../../protocol/validation.ts';
import { sumBy } from '../../common/arrays.ts';
import { mapConcurrent, Semaphore } from '../../common/async/concurrency.ts';
import type { Table } from '../../runtime/state/table.ts';
import { TABLES } from '../../runtime/state/tables.ts';
import type { AlertsContext } from '../context.ts';
import type { Outbox } from '../notifications/outbox.ts';
import { getNextDueTime, JobScheduler, type RecordUpdate } from '../scheduler.ts';
import type { SavedQueryRecord, SubscriberSchedule } from '../schema.ts';
import type { SubjectCatalog } from '../subjects/catalog.ts';
import {
  CREATED_BY_OPERATOR,
  createSubscriptionKey,
  describeSubscription,
  getAudience,
  getSubscriberId,
  getSubscriptionId,
  parseRecipient,
  requireMatch,
  requireUnchanged,
  selectSubscriptions,
} from '../subscriptions/subscription.ts';
import { type RunResult, SavedQueryRunner } from './runner.ts';
import type { QuerySearcher } from './searcher.ts';

const SUBSCRIBER_CONCURRENCY = 8;
const MAX_QUERIES_PER_SUBSCRIBER = 10_000;
/** Subjects that are refreshed within this time of each other share one digest. */
const DIGEST_DEBOUNCE_MS = 3000;
const DEFAULT_INTERVAL_MS = 24 * 3_600_000;

export type SavedQueryRequest = ParsedRequestOf<typeof SUBSCRIPTIONS_API.addProfile>;

function setDueTimes(schedule: SubscriberSchedule | undefined, due: SubscriberSchedule['due']): SubscriberSchedule {
  return { ...schedule, due, dueAt: Math.min(Number.MAX_SAFE_INTEGER, ...Object.values(due)) };
}

/** Subscriptions to the new results of a query or a subject. The CLI and the protocol call one a `profile`. */
export class SavedQueries {
  readonly scheduler: JobScheduler<SubscriberSchedule, RunResult[]>;
  runCount = 0;
  readonly #context: AlertsContext;
  readonly #outbox: Outbox;
  readonly #searcher: QuerySearcher;
  readonly #catalog: SubjectCatalog;
  readonly #runner: SavedQueryRunner;
  /** The keys of the saved queries that run after a subject's refresh, by subject path. */
  readonly #followers: Table<string[]>;

  constructor(context: AlertsContext, outbox: Outbox, searcher: QuerySearcher, catalog: SubjectCatalog) {
    const { state } = context.runtime;
    this.#context = context;
    this.#outbox = outbox;
    this.#searcher = searcher;
    this.#catalog = catalog;
    this.#runner = new SavedQueryRunner(context, outbox, searcher, catalog);
    this.#followers = state.table(TABLES.subjectFollowers);
    const semaphore = new Semaphore(SUBSCRIBER_CONCURRENCY);
    this.scheduler = new JobScheduler(context, state.table<SubscriberSchedule>(TABLES.subscriberSchedules), {
      limitConcurrency: (_, run) => semaphore.run(run),
      runJob: (subscriber, schedule) => {
        const ids = Object.keys(schedule.due).filter((id) => schedule.due[id] <= Date.now());
        return this.#run(subscriber, schedule, ids);
      },
    });
  }

  get table(): Table<SavedQueryRecord> {
    return this.#runner.savedQueries;
  }

  async validate({ query, subject, engines }: Pick<SavedQueryRequest, 'query' | 'subject' | 'engines'>): Promise<void> {
    if (query !== undefined && subject === undefined) return this.#searcher.validate({ query, engines });
    if (subject !== undefined && query === undefined && !engines) return this.#catalog.requireQuery(subject);
    throw new KachiError('bad_request', formatMessage('alerts.queryOrSubject'));
  }

  async add(request: SavedQueryRequest, creator = CREATED_BY_OPERATOR): Promise<Profile> {
    const { query, subject, engines, language, afterRefresh, every: everyMs } = request;
    const to = parseRecipient(request);
    await this.validate(request);
    const key = createSubscriptionKey(to, creator, 'profile', query, subject, engines?.toSorted());
    const [subscriber, id] = [getSubscriberId(key), getSubscriptionId(key)];
    if (Object.keys((await this.scheduler.table.get(subscriber))?.due ?? {}).length >= MAX_QUERIES_PER_SUBSCRIBER) {
      throw new KachiError('too_large', formatMessage('alerts.profileLimit', { limit: MAX_QUERIES_PER_SUBSCRIBER }));
    }
    const requested = { query, subject, engines, to, everyMs, language, afterRefresh, ...creator };
    const savedQuery = await this.table.update(key, (current) => {
      if (!request.replace)
        requireUnchanged(
          current,
          { everyMs, language },
          formatMessage('alerts.profileName', { query: formatValue(query ?? subject) }),
        );
      return { createdAt: Date.now(), ...current, ...requested };
    });
    const isNew = savedQuery.checkedAt === undefined;
    const dueAt = isNew ? Date.now() + DIGEST_DEBOUNCE_MS : getNextDueTime(subscriber, everyMs);
    await this.scheduler.update(subscriber, (schedule) => setDueTimes(schedule, { ...schedule?.due, [id]: dueAt }));
    if (subject && afterRefresh) await this.#followers.update(subject, (keys = []) => [...new Set([...keys, key])]);
    if (isNew) await this.#runNow([key]);
    return (await this.describeAll([[key, (await this.table.get(key)) ?? savedQuery]]))[0];
  }

  find(selection: Selection): Promise<[string, SavedQueryRecord][]> {
    return selectSubscriptions(this.table, selection, ({ query, subject }, target) =>
      query === undefined ? subject === subjectPath.safeParse(target).data : query === target.normalize('NFC'),
    );
  }

  async describeAll(found: [string, SavedQueryRecord][]): Promise<Profile[]> {
    const subscribers = [...new Set(found.map(([key]) => getSubscriberId(key)))];
    const schedules = new Map(
      await mapConcurrent(subscribers, async (each) => [each, await this.scheduler.table.get(each)] as const),
    );
    const errors = await this.#outbox.getErrors();
    return mapConcurrent(found, async ([key, savedQuery]) => {
      const { query, subject, engines } = savedQuery;
      const dueAt = schedules.get(getSubscriberId(key))?.due[getSubscriptionId(key)] ?? 0;
      return {
        ...(await describeSubscription(this.#context.links, key, savedQuery, dueAt)),
        deliveryProblem: errors.get(key),
        query,
        subject,
        engines,
      };
    });
  }

  /** The subscriber's schedule keeps the id until it is next due. */
  async remove(key: string): Promise<void> {
    const subject = (await this.table.get(key))?.subject;
    await this.table.delete(key);
    await this.#runner.seenHits.delete(key);
    if (subject) await this.#followers.update(subject, (keys) => keys?.filter((other) => other !== key));
  }

  /** Call it when `audience` has no saved query left. */
  async deleteSentHashes(audience: string): Promise<void> {
    await this.#runner.sentHashes.delete(audience);
  }

  async runSelected(selection: Selection): Promise<RunSummary> {
    const found = await this.find(selection);
    requireMatch(found, 'profile', selection);
    return this.runAndDeliver(found.map(([key]) => key));
  }

  /** Runs the saved queries in `keys`, and delivers their digests. */
  async runAndDeliver(keys: string[]): Promise<RunSummary> {
    const runs = await this.#runNow(keys);
    const enqueuedIds = runs.flatMap(({ notificationId }) => notificationId ?? []);
    return {
      checked: sumBy(runs, (run) => run.keys.length),
      changed: sumBy(runs, ({ changedCount }) => changedCount),
      problems: runs.flatMap(({ problems }) =>
        problems.map(({ key, ...problem }) => ({ id: getSubscriptionId(key), ...problem })),
      ),
      delivery: await this.#outbox.flush(enqueuedIds, keys),
    };
  }

  async listFollowers(path: string): Promise<string[]> {
    const keys = (await this.#followers.get(path)) ?? [];
    const savedQueries = await mapConcurrent(keys, (key) => this.table.get(key));
    // A record from 0.1.0 has no `afterRefresh`. Any interval but the default was its subscriber's choice.
    return keys.filter(
      (_, index) => savedQueries[index]?.afterRefresh ?? savedQueries[index]?.everyMs === DEFAULT_INTERVAL_MS,
    );
  }

  /** Makes the followers of the subject at `path` due within `DIGEST_DEBOUNCE_MS`. */
  async scheduleFollowers(path: string): Promise<void> {
    await mapConcurrent(await this.listFollowers(path), (key) =>
      this.scheduler.update(getSubscriberId(key), (schedule) => {
        const dueAt = Math.min(schedule?.due[getSubscriptionId(key)] ?? 0, Date.now() + DIGEST_DEBOUNCE_MS);
        return schedule && setDueTimes(schedule, { ...schedule.due, [getSubscriptionId(key)]: dueAt });
      }),
    );
  }

  async #runNow(keys: string[]): Promise<RunResult[]> {
    const runs = [...Map.groupBy(keys, getSubscriberId)].map(([subscriber, group]) =>
      this.scheduler.runNow(subscriber, (_, schedule) => this.#run(subscriber, schedule, group.map(getSubscriptionId))),
    );
    return (await Promise.all(runs)).flatMap((each) => each ?? []);
  }

  async #run(
    subscriber: string,
    schedule: SubscriberSchedule,
    ids: string[],
  ): Promise<[RecordUpdate<SubscriberSchedule>, RunResult[]]> {
    const records = await mapConcurrent(ids, (id) => this.table.get(subscriber + id));
    const savedQueries = records.flatMap((savedQuery, index): [string, SavedQueryRecord][] =>
      savedQuery ? [[subscriber + ids[index], savedQuery]] : [],
    );
    const byAudience = Map.groupBy(savedQueries, ([key]) => getAudience(key));
    const runs = await mapConcurrent([...byAudience], ([audience, group]) => this.#runner.run(audience, group));
    this.runCount += savedQueries.length;
    const change = (current: SubscriberSchedule): SubscriberSchedule => {
      const due = { ...current.due };
      for (const [index, id] of ids.entries()) {
        const savedQuery = records[index];
        // A saved query that was added again during this run already has its new due time.
        if (due[id] !== schedule.due[id]) continue;
        if (savedQuery) due[id] = getNextDueTime(subscriber, savedQuery.everyMs);
        else delete due[id];
      }
      return setDueTimes(current, due);
    };
    return [change, runs];
  }
}

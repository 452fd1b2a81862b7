import { formatMessage } from '../../../protocol/catalog/index.ts';
import { mapConcurrent } from '../../common/async/concurrency.ts';
import type { AccessControl, Caller } from '../../runtime/access-control.ts';
import type { Table } from '../../runtime/state/table.ts';
import { TABLES } from '../../runtime/state/tables.ts';
import type { AlertsContext } from '../context.ts';
import type { Outbox } from '../notifications/outbox.ts';
import type { QueryResults, SavedQueryRecord, SeenHits } from '../schema.ts';
import type { SubjectCatalog } from '../subjects/catalog.ts';
import { hashValues, resolveCaller } from '../subscriptions/subscription.ts';
import { buildDigest } from './digest.ts';
import type { QuerySearcher } from './searcher.ts';
import { appendHashes, findNewHits, updateSeenHits } from './seen-hits.ts';

/** How many of its top hits a saved query reads. */
export const SAVED_QUERY_DEPTH = 5000;

export interface RunResult {
  /** The keys of the saved queries that were run. */
  keys: string[];
  changedCount: number;
  problems: { key: string; target: string; reason: string }[];
  notificationId?: string;
}

export const getQueryName = ({ query, subject }: SavedQueryRecord): string => (query ?? subject) as string;

/** Runs saved queries of one audience, and enqueues one digest of their new hits. */
export class SavedQueryRunner {
  readonly savedQueries: Table<SavedQueryRecord>;
  /** By saved query key. */
  readonly seenHits: Table<SeenHits>;
  /** The URL hashes of the hits that were sent, by audience. */
  readonly sentHashes: Table<number[]>;
  readonly #access: AccessControl;
  readonly #outbox: Outbox;
  readonly #searcher: QuerySearcher;
  readonly #catalog: SubjectCatalog;

  constructor(
    { runtime: { state, access } }: AlertsContext,
    outbox: Outbox,
    searcher: QuerySearcher,
    catalog: SubjectCatalog,
  ) {
    this.savedQueries = state.table(TABLES.savedQueries);
    this.seenHits = state.table(TABLES.seenHits);
    this.sentHashes = state.table(TABLES.sentHashes);
    this.#access = access;
    this.#outbox = outbox;
    this.#searcher = searcher;
    this.#catalog = catalog;
  }

  /**
   * Writes the digest, then `sentHashes`, then `seenHits`. After a crash at any step, the next run builds the same
   * digest with the same id, or finds nothing left to send.
   */
  async run(audience: string, savedQueries: [string, SavedQueryRecord][]): Promise<RunResult> {
    const caller = await resolveCaller(this.#access, savedQueries[0][1]);
    const outcomes = await mapConcurrent(savedQueries, async ([key, savedQuery]) => {
      const [found, seen] = await Promise.all([this.#getResults(savedQuery, caller), this.seenHits.get(key)]);
      if (typeof found === 'string') return { key, name: getQueryName(savedQuery), problem: found, hits: [] };
      const hits = findNewHits(found, seen);
      // Only results that change `seenHits` are retained, since one subscriber may have a thousand saved queries.
      const isKnown = updateSeenHits(found, seen, new Set()) === seen;
      return { key, name: getQueryName(savedQuery), problem: found.problem, hits, found: isKnown ? undefined : found };
    });
    const sent = outcomes.some(({ hits }) => hits.length > 0) ? ((await this.sentHashes.get(audience)) ?? []) : [];
    const { sections, included, postponed } = buildDigest(outcomes, sent);

    const notificationId =
      sections.length > 0 ? hashValues(audience, savedQueries[0][1].createdAt, [...included].sort()) : undefined;
    if (notificationId) {
      const { to } = savedQueries[0][1];
      const language = savedQueries.find(([, savedQuery]) => savedQuery.language)?.[1].language;
      const content = { kind: 'digest', sections, postponed: postponed.size } as const;
      await this.#outbox.enqueue({ id: notificationId, to, language, content, apiKey: caller.key });
      await this.sentHashes.update(audience, (urlHashes = []) => appendHashes(urlHashes, [...included]));
    }
    const changed = new Set(sections.map(({ key }) => key));
    await mapConcurrent(outcomes, async ({ key, found, problem }) => {
      if (found) await this.seenHits.update(key, (seen) => updateSeenHits(found, seen, postponed));
      const fields = { problem, checkedAt: Date.now(), ...(changed.has(key) && { changedAt: Date.now() }) };
      const savedQuery = await this.savedQueries.update(key, (current) => current && { ...current, ...fields });
      if (!savedQuery) await this.seenHits.delete(key);
    });
    const problems = outcomes.flatMap(({ key, name, problem }) =>
      problem ? [{ key, target: name, reason: problem }] : [],
    );
    return { keys: outcomes.map(({ key }) => key), changedCount: changed.size, problems, notificationId };
  }

  /** Returns the results, or an error message. */
  async #getResults({ query, subject, engines }: SavedQueryRecord, caller: Caller): Promise<QueryResults | string> {
    if (query === undefined) return this.#catalog.getResults(subject as string);
    const found = await this.#searcher.search({ query, engines }, SAVED_QUERY_DEPTH, caller);
    if (typeof found === 'string' || found.hits.length < SAVED_QUERY_DEPTH) return found;
    const problem = formatMessage('alerts.resultLimit', { limit: SAVED_QUERY_DEPTH.toLocaleString('en') });
    return { ...found, problem: found.problem ?? problem };
  }
}

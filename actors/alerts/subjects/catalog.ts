import { formatMessage } from '../../../protocol/catalog/index.ts';
import { KachiError } from '../../../protocol/errors.ts';
import { type ALERTS_API, MAX_SUBJECT_HITS, type StoredHit, type Subject } from '../../../protocol/messages/alerts.ts';
import { LOCAL_ENGINE } from '../../../protocol/messages/query.ts';
import { pack } from '../../../protocol/transport/codec.ts';
import type { ParsedRequestOf, ReplyOf } from '../../../protocol/transport/endpoint.ts';
import { KIB } from '../../../protocol/units.ts';
import { formatValue } from '../../../protocol/validation.ts';
import { mapConcurrent, Semaphore } from '../../common/async/concurrency.ts';
import type { Caller } from '../../runtime/access-control.ts';
import { OPERATOR } from '../../runtime/access-control.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import type { Table } from '../../runtime/state/table.ts';
import { TABLES } from '../../runtime/state/tables.ts';
import { type AlertsContext, findIndexedUrls } from '../context.ts';
import type { QuerySearcher } from '../saved-queries/searcher.ts';
import { hashHitUrl } from '../saved-queries/seen-hits.ts';
import { FAILED_JOB_RETRY_DELAY_MS, getNextDueTime, JobScheduler, type RecordUpdate } from '../scheduler.ts';
import type { QueryResults, QuerySpec, SubjectRecord, SubjectResults } from '../schema.ts';
import { requireUnchanged } from '../subscriptions/subscription.ts';

const REFRESH_CONCURRENCY = 4;
const MAX_RESULTS_BYTES = 900 * KIB;
/** All subjects share one schedule phase, so that a follower of several gets one digest. */
const SCHEDULE_PHASE_KEY = 'subjects';

type Api = typeof ALERTS_API;

const isWithin = (path: string, root: string): boolean => path === root || path.startsWith(`${root}/`);
const getBaseName = (path: string): string => path.slice(path.lastIndexOf('/') + 1);
const collator = new Intl.Collator('en', { numeric: true });

/** Returns `paths` and their ancestors in depth-first order. */
function expandTree(paths: string[]): string[] {
  const all = paths.flatMap((path) => path.split('/').map((_, index, names) => names.slice(0, index + 1).join('/')));
  return [...new Set(all)]
    .map((path) => path.split('/'))
    .sort((a, b) => {
      const index = a.findIndex((name, level) => name !== b[level]);
      if (index < 0 || index >= b.length) return a.length - b.length;
      return collator.compare(a[index], b[index]) || (a[index] < b[index] ? -1 : 1);
    })
    .map((names) => names.join('/'));
}

/** Builds a query from the words of `name`, without operators: "Arts & Crafts" requires both words. */
function createDefaultQuery(name: string): string {
  const words = name.split(/[\s&|!(),:"*]+/).filter((word) => /[\p{L}\p{N}]/u.test(word));
  return words
    .filter((word) => !/^(and|or|not)$/i.test(word))
    .map((word) => word.replace(/^-+/, ''))
    .join(' ');
}

/** Returns the hits of `found`, followed by the hits in `old` of each engine that is missing from `found`. */
export function mergeWithPrevious(found: QueryResults, old: QueryResults | undefined): QueryResults {
  if (!old) return found;
  const kept = old.hits.filter(({ engines }) => engines.some((name) => found.lacking.includes(name)));
  const keptHashes = new Set(kept.map(hashHitUrl));
  const foundHashes = new Set(found.hits.map(hashHitUrl));
  let capacity = MAX_SUBJECT_HITS - kept.length;
  const hits = found.hits.filter((hit) => keptHashes.has(hashHitUrl(hit)) || capacity-- > 0);
  return {
    hits: [...hits, ...kept.filter((hit) => !foundHashes.has(hashHitUrl(hit)))],
    lacking: found.lacking.filter((name) => old.lacking.includes(name)),
  };
}

/** The URLs under which the index may hold a hit. Fusion shows an outside engine's `https:` URL before a local `http:` one. */
function listIndexUrls({ url, engines }: StoredHit): string[] {
  return engines.length > 1 ? [url, url.replace(/^https:/, 'http:')] : [url];
}

function createNoSubjectError(path: string): KachiError {
  return new KachiError('not_found', formatMessage('alerts.unknownSubject', { path: formatValue(path) }));
}

/** The tree of subjects, which are public stored queries, and the cached results of each. */
export class SubjectCatalog {
  readonly scheduler: JobScheduler<SubjectRecord, void>;
  /** Called after each scheduled refresh. */
  onRefresh: (path: string) => Promise<void> = async () => undefined;
  readonly #runtime: Runtime;
  readonly #searcher: QuerySearcher;
  readonly #results: Table<SubjectResults>;

  constructor(context: AlertsContext, searcher: QuerySearcher) {
    const { state } = context.runtime;
    this.#runtime = context.runtime;
    this.#searcher = searcher;
    this.#results = state.table(TABLES.subjectResults);
    const semaphore = new Semaphore(REFRESH_CONCURRENCY);
    this.scheduler = new JobScheduler(context, state.table<SubjectRecord>(TABLES.subjects), {
      limitConcurrency: (_, run) => semaphore.run(run),
      runJob: async (path, subject) => {
        const outcome = await this.#refresh(path, subject);
        await this.onRefresh(path);
        return outcome;
      },
    });
  }

  async add({
    path,
    engines,
    every: everyMs,
    replace,
    ...request
  }: ParsedRequestOf<Api['addSubject']>): Promise<Subject> {
    const query = request.query ?? createDefaultQuery(getBaseName(path));
    await this.#searcher.validate({ query, engines });
    await this.scheduler.update(path, (current) => {
      if (!replace)
        requireUnchanged(
          current,
          { query, engines, everyMs },
          formatMessage('alerts.subjectName', { path: formatValue(path) }),
        );
      return { ...current, query, engines, everyMs, dueAt: 0 };
    });
    await this.scheduler.runIfDue(path);
    return (await this.describeSubjects([path], OPERATOR))[0];
  }

  async list(caller: Caller): Promise<Subject[]> {
    return this.describeSubjects(expandTree(await this.scheduler.table.keys()), caller);
  }

  describeSubjects(paths: string[], caller: Caller): Promise<Subject[]> {
    return mapConcurrent(paths, async (path) => (await this.#readSubject(path, caller)).subject);
  }

  async showSubject(
    { path, offset, limit }: ParsedRequestOf<Api['showSubject']>,
    caller: Caller,
  ): Promise<ReplyOf<Api['showSubject']>> {
    const [subtreePaths, { subject, hits }] = await Promise.all([
      this.listPaths(path),
      this.#readSubject(path, caller),
    ]);
    const children = expandTree(subtreePaths).filter((other) => other === `${path}/${getBaseName(other)}`);
    return {
      ...subject,
      hits: hits.slice(offset, offset + limit),
      children: await this.describeSubjects(children, caller),
    };
  }

  /** Returns the paths of the subjects at or under `root`, in depth-first order, without headings. */
  async listPaths(root?: string): Promise<string[]> {
    const paths = new Set(await this.scheduler.table.keys((path) => root === undefined || isWithin(path, root)));
    if (root !== undefined && paths.size === 0) throw createNoSubjectError(root);
    return expandTree([...paths]).filter((path) => paths.has(path));
  }

  async remove(root: string): Promise<number> {
    const paths = await this.listPaths(root);
    await mapConcurrent(paths, async (path) => {
      await this.scheduler.delete(path);
      await this.#results.delete(path);
    });
    return paths.length;
  }

  async refresh(paths: string[]): Promise<void> {
    await Promise.all(paths.map((path) => this.scheduler.runNow(path, (_, subject) => this.#refresh(path, subject))));
  }

  async requireQuery(path: string): Promise<void> {
    if (await this.scheduler.table.get(path)) return;
    const [first] = await this.listPaths(path);
    throw new KachiError(
      'bad_request',
      formatMessage('alerts.subjectIsHeading', { path: formatValue(path), example: formatValue(first) }),
    );
  }

  /** Returns the stored results of the subject at `path`, or a message that says why there are none. */
  async getResults(path: string): Promise<QueryResults | string> {
    const [subject, results] = await Promise.all([this.scheduler.table.get(path), this.#readResults(path)]);
    if (!subject) return createNoSubjectError(path).message;
    return results ? { hits: results.hits, lacking: results.lacking } : formatMessage('alerts.subjectEmpty');
  }

  async #refresh(path: string, { query, engines }: SubjectRecord): Promise<[RecordUpdate<SubjectRecord>, undefined]> {
    const serializeQuery = (saved: QuerySpec): string => JSON.stringify([saved.query, saved.engines]);
    const source = serializeQuery({ query, engines });
    const found = await this.#searcher.search({ query, engines }, MAX_SUBJECT_HITS + 1, this.#runtime.access.anonymous);
    const fields: Partial<SubjectRecord> = { problem: typeof found === 'string' ? found : found.problem };
    if (typeof found !== 'string') {
      const old = await this.#results.get(path);
      const best = { ...found, hits: found.hits.slice(0, MAX_SUBJECT_HITS) };
      const { hits, lacking } = mergeWithPrevious(best, old?.source === source ? old : undefined);
      while (pack(hits).length > MAX_RESULTS_BYTES) hits.pop();
      await this.#results.put(path, { hits, lacking, source, isTruncated: found.hits.length > hits.length });
      if (!found.problem || found.hits.length > 0) fields.refreshedAt = Date.now();
    }
    const change = (current: SubjectRecord): SubjectRecord => {
      if (serializeQuery(current) !== source) return current;
      const retryAt = fields.problem ? Date.now() + FAILED_JOB_RETRY_DELAY_MS : Number.POSITIVE_INFINITY;
      return { ...current, ...fields, dueAt: Math.min(retryAt, getNextDueTime(SCHEDULE_PHASE_KEY, current.everyMs)) };
    };
    return [change, undefined];
  }

  /** Returns the stored results, without the local hits that were removed or made private since the refresh. */
  async #readResults(path: string): Promise<SubjectResults | undefined> {
    const results = await this.#results.get(path);
    if (!results) return undefined;
    const { hits, isTruncated = hits.length >= MAX_SUBJECT_HITS } = results;
    const localHits = new Set(hits.filter(({ engines }) => engines.includes(LOCAL_ENGINE)));
    const urls = [...localHits].flatMap(listIndexUrls);
    const publicUrls = await findIndexedUrls(this.#runtime, urls, this.#runtime.access.anonymous.collections);
    const isPublic = (hit: StoredHit): boolean =>
      !localHits.has(hit) || listIndexUrls(hit).some((url) => publicUrls.has(url));
    return { ...results, isTruncated, hits: hits.filter(isPublic) };
  }

  async #readSubject(path: string, caller: Caller): Promise<{ subject: Subject; hits: StoredHit[] }> {
    const record = await this.scheduler.table.get(path);
    const { hits = [], isTruncated = false } = (record && (await this.#readResults(path))) ?? {};
    const { query, refreshedAt } = record ?? {};
    // An engine's error can name its address.
    const problem = caller.isOperator ? record?.problem : undefined;
    return {
      subject: { path, name: getBaseName(path), query, count: hits.length, isTruncated, refreshedAt, problem },
      hits,
    };
  }
}

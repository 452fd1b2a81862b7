import { formatMessage } from '../../../protocol/catalog/index.ts';
import type { Verdict } from '../../../protocol/messages/internal/verifier.ts';
import type { QueryReply } from '../../../protocol/messages/query.ts';
import type { Deadline } from '../../common/async/concurrency.ts';
import { getMergeKey } from '../../common/url/urls.ts';
import type { DomainRules } from '../fusion/domain-rules.ts';
import type { FusedEntry } from '../fusion/fused-ranking.ts';
import type { VerificationQuery, VerifyPages } from './dispatcher.ts';

export interface VerifiedHit {
  entry: FusedEntry;
  verdict: Verdict;
  /** Later entries whose redirects end at the same page. */
  merged: FusedEntry[];
}

const PREFETCH_DELAY_MS = 1000;

/** The entries of a `FusedRanking` that passed verification, in fused order. */
export class VerifiedHits {
  /** Indexed by offset. A short page is padded with undefined, so that the next page skips no hit. */
  readonly kept: (VerifiedHit | undefined)[] = [];
  readonly dropped: QueryReply['dropped'] = [];
  readonly #query: VerificationQuery;
  readonly #verify: VerifyPages;
  readonly #rules: DomainRules;
  /** Keyed by the request's deadline, so that a prefetch that timed out is retried by the next request. */
  readonly #pendingVerdicts = new WeakMap<Deadline, Map<FusedEntry, Promise<Verdict>>>();
  readonly #byDestination = new Map<string, VerifiedHit>();

  constructor(query: VerificationQuery, verify: VerifyPages, rules: DomainRules) {
    this.#query = query;
    this.#verify = verify;
    this.#rules = rules;
  }

  get checkedCount(): number {
    return this.#byDestination.size + this.dropped.length;
  }

  /**
   * Verifies `entries`. After `PREFETCH_DELAY_MS` it also requests `prefetchEntries`, since one slow page would
   * otherwise leave no time to verify the replacements of dropped hits.
   */
  async verifyEntries(entries: FusedEntry[], prefetchEntries: FusedEntry[], deadline: Deadline): Promise<void> {
    this.#requestVerdicts(entries, deadline);
    const timer = setTimeout(() => this.#requestVerdicts(prefetchEntries, deadline), PREFETCH_DELAY_MS);
    const verdicts = await Promise.all(
      entries.map((entry) => this.#pendingVerdicts.get(deadline)?.get(entry) as Promise<Verdict>),
    );
    clearTimeout(timer);
    for (const [index, entry] of entries.entries()) {
      const reason = this.#applyVerdict(entry, verdicts[index]);
      if (reason) this.dropped.push({ url: entry.representative.url, reason });
    }
  }

  #requestVerdicts(entries: FusedEntry[], deadline: Deadline): void {
    const pending = this.#pendingVerdicts.getOrInsertComputed(deadline, () => new Map());
    const newEntries = entries.filter((entry) => !pending.has(entry));
    if (newEntries.length === 0) return;
    const pages = newEntries.map(({ representative }) => ({
      url: representative.url,
      isLocal: representative.localHit !== undefined,
      collection: representative.localHit?.collection,
    }));
    const verdicts = this.#verify(this.#query, pages, deadline);
    for (const [index, entry] of newEntries.entries())
      pending.set(
        entry,
        verdicts.then((all) => all[index]),
      );
  }

  /** Appends `entry` to `kept`, or returns the reason for dropping it. */
  #applyVerdict(entry: FusedEntry, verdict: Verdict): string | undefined {
    if (verdict.state === 'dropped') return verdict.reason;
    const destination = verdict.state === 'live' ? verdict.url : entry.representative.url;
    const blockReason = this.#rules.getBlockReason(destination);
    if (blockReason) return blockReason;
    const key = getMergeKey(destination) ?? destination;
    const first = this.#byDestination.get(key);
    if (first) {
      first.merged.push(entry);
      return formatMessage('verify.duplicate', { url: first.entry.representative.url });
    }
    const verifiedHit = { entry, verdict, merged: [] };
    this.#byDestination.set(key, verifiedHit);
    this.kept.push(verifiedHit);
    return undefined;
  }
}

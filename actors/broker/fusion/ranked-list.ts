import type { Hit, QueryReply } from '../../../protocol/messages/query.ts';
import type { Deadline } from '../../common/async/concurrency.ts';

export interface RankedHit {
  /** The merge key, which is equal for all variants of the page's URL. */
  key: string;
  url: string;
  title: string;
  snippet: string;
  /** Unset if the engine returns only ranks. */
  score?: number;
  date?: number;
  /** Why the hit does not match the branch that returned it. */
  mismatch?: string;
  /** The hit violates the whole query, and not only the branch that returned it. */
  violatesQuery?: boolean;
  /** The only mismatch is that the query has a date filter and the engine returned no date. */
  isUndated?: boolean;
  /** The original hit, if it comes from the local index. */
  localHit?: Hit;
}

/** One engine's results for one query, fetched lazily. */
export interface RankedList {
  readonly name: string;
  readonly weight: number;
  /** Best first, and append-only. */
  readonly hits: RankedHit[];
  /** The number of hits on the engine's first page. */
  readonly firstPageLength: number;
  /** `open`: more hits may follow. `exhausted`: there are no more. `truncated`: a limit or a failure ended the list. */
  readonly state: 'open' | 'exhausted' | 'truncated';
  readonly missing: QueryReply['missing'];
  /** Fetches until there are `length` hits or the list is no longer open. */
  extend(length: number, deadline: Deadline): Promise<void>;
}

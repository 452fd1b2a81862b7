// The output of the fetch and parse stages, and the input of the commit stage.

import type { Link, PackedDocument } from '../../common/document/document.ts';
import type { Cookie } from '../../common/http/cookies.ts';
import type { FrontierEntry, StoredResponse, UrlRecord, Validators } from '../store/schema.ts';

/** The fields of a `UrlRecord` that describe the HTTP response, if there was one. */
export type ResponseSummary = Pick<UrlRecord, 'status' | 'mediaType' | 'bytes' | 'robots'>;

export interface PageOutcome {
  kind: 'page';
  document: PackedDocument;
  response: StoredResponse;
  validators?: Validators;
  links: Link[];
  canonical?: string;
  /** Why the page must not be indexed. With `isFailure`, the fetch is reported as failed. */
  noindex?: { reason: string; isFailure?: boolean };
  isSitemap?: boolean;
  isTruncated?: boolean;
}

/** The result of one fetch. `kind` determines what the commit does with the page and with its frontier entry. */
export type FetchOutcome = { responseSummary?: ResponseSummary } & (
  | PageOutcome
  | { kind: 'unchanged' | 'replayed'; links: Link[] }
  | { kind: 'redirect'; location: string; isTemporary: boolean; cookies: Cookie[] }
  /** `gone` and `excluded` delete the page; `failed` and `skipped` leave a stored page unchanged. */
  | { kind: 'gone' | 'excluded' | 'failed' | 'skipped'; reason: string; isTransient?: boolean; isOutage?: boolean }
  | { kind: 'retry'; afterMs: number }
);

/**
 * Whether a redirect's target becomes a seed. A temporary redirect in a scheduled recrawl may be an outage, and does
 * not.
 */
export function isSeedRedirect({ isSeed, isDue }: FrontierEntry, outcome: FetchOutcome): boolean {
  return isSeed === true && outcome.kind === 'redirect' && !(isDue && outcome.isTemporary);
}

/**
 * Whether a page that is or recently was indexed redirects temporarily. That may be maintenance or a cookie check, so
 * reconciliation decides whether the page stays indexed.
 */
export function isTemporaryRedirect(before: UrlRecord | undefined, outcome: FetchOutcome): boolean {
  return outcome.kind === 'redirect' && outcome.isTemporary && Boolean(before?.digest ?? before?.troubles);
}

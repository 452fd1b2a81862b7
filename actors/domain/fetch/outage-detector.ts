import { formatMessage } from '../../../protocol/catalog/index.ts';
import { unpack } from '../../../protocol/transport/codec.ts';
import { hashUrl, unpackDocument } from '../../common/document/document.ts';
import { MAX_REDIRECTS } from '../../common/http/fetcher.ts';
import { toSingleLine } from '../../common/matching/snippet.ts';
import { getSite } from '../../common/url/domains.ts';
import { getOrigin } from '../../common/url/urls.ts';
import { getPathAndQuery } from '../frontier/scope.ts';
import { createPageKey, DOCUMENTS, type FrontierEntry, type Site, URLS, type UrlRecord } from '../store/schema.ts';
import type { DomainStore } from '../store/store.ts';
import type { FetchOutcome } from './outcome.ts';

/** Fetches a URL without committing the result. It returns undefined for one outside the crawl's sites. */
export type Probe = (entry: FrontierEntry) => Promise<FetchOutcome | undefined>;

/** A response, without the parts that depend on the URL that was requested. */
interface Signature {
  /** The `symptom` parameter of the message `crawl.outage`. */
  description: string;
  title?: string;
  words?: Set<string>;
}

/** The outage state of one origin during one pass or refresh. */
interface OriginState {
  checkedAt: number;
  outage?: Signature;
  /** The descriptions of shared redirects that lead on to distinct pages, as a cookie check does. */
  harmlessRedirects: Set<string>;
  /** Indexed pages: the one nearest to a seed, and then a sample of the others. */
  controlUrls?: string[];
}

const CONTROL_COUNT = 5;
const DECISIVE_MARGIN = 3;
const COMPARED_CHARACTERS = 20_000;
const MAX_SHOWN_TITLE_LENGTH = 80;
/**
 * Jaccard similarities of word sets. Below the first, a page was replaced; from the second, two responses are equal.
 */
const REPLACED_SIMILARITY = 0.5;
const SAME_SIMILARITY = 0.8;

/**
 * Distinguishes a change to one page from an outage or an expired session. Before a response deletes or replaces an
 * indexed page, it fetches other indexed pages of the origin as controls. It is an outage if most give the same
 * response.
 */
export class OutageDetector {
  readonly #store: DomainStore;
  readonly #states = new WeakMap<Site, Map<string, OriginState>>();

  constructor(store: DomainStore) {
    this.#store = store;
  }

  /** The cause of the outage that `outcome` is a part of, or undefined if it concerns only its own URL. */
  async detectOutage(
    site: Site,
    entry: FrontierEntry,
    outcome: FetchOutcome,
    probe: Probe,
  ): Promise<string | undefined> {
    const { url } = entry;
    const cachedState = this.#states.get(site)?.get(getOrigin(url));
    let outage = cachedState?.checkedAt === site.checkedAt ? cachedState.outage : undefined;
    if (!outage || !isSameResponse(outage, createSignature(url, outcome))) {
      if (!(await this.#isDestructive(entry, outcome))) return undefined;
      const state = this.#getState(site, getOrigin(url));
      outage = await this.#compareWithControls(state, entry, outcome, probe);
      if (!outage) return undefined;
      state.outage = outage;
    }
    return formatMessage('crawl.outage', { symptom: outage.description });
  }

  #getState(site: Site, origin: string): OriginState {
    const states = this.#states.getOrInsertComputed(site, () => new Map());
    if (states.get(origin)?.checkedAt !== site.checkedAt)
      states.set(origin, { checkedAt: site.checkedAt, harmlessRedirects: new Set() });
    return states.get(origin) as OriginState;
  }

  /** Whether `outcome` would drop an indexed page, replace its content, deny access to it, or redirect a seed elsewhere. */
  async #isDestructive({ url, isIndexed, isSeed }: FrontierEntry, outcome: FetchOutcome): Promise<boolean> {
    if (!(isIndexed || isSeed) || !isConclusive(outcome) || outcome.kind === 'unchanged') return false;
    const { database } = this.#store;
    const record = await database.get<UrlRecord>(createPageKey(URLS, url));
    if (outcome.kind === 'redirect') {
      if (record?.digest === undefined && (record?.location ?? outcome.location) === outcome.location) return false;
      const isSitePreserved = getSite(outcome.location) === getSite(url);
      // A permanent redirect to another site, or to the same path on another origin, is a move.
      return outcome.isTemporary || (isSitePreserved && getPathAndQuery(outcome.location) !== getPathAndQuery(url));
    }
    if (record?.digest === undefined) return false;
    if (outcome.kind !== 'page') return record.status !== outcome.responseSummary?.status || outcome.kind !== 'failed';
    if (outcome.document.digest === record.digest) return false;
    const [bytes] = await database.getBytes([createPageKey(DOCUMENTS, url)]);
    if (!bytes) return false;
    const [before, after] = [unpackDocument(bytes), unpackDocument(outcome.document.bytes)];
    const similarity = computeSimilarity(extractWords(url, before.text), extractWords(url, after.text));
    return before.title !== after.title || similarity < REPLACED_SIMILARITY;
  }

  /** The signature of `outcome`, if most of the controls that respond have it too. */
  async #compareWithControls(
    state: OriginState,
    entry: FrontierEntry,
    outcome: FetchOutcome,
    probe: Probe,
  ): Promise<Signature | undefined> {
    const signature = createSignature(entry.url, outcome);
    if (state.harmlessRedirects.has(signature.description)) return undefined;
    let sample: [FrontierEntry, FetchOutcome] | undefined;
    /** The number of controls with the same signature, minus the number with another. */
    let margin = 0;
    for (const control of await this.#selectControls(state, entry.url, outcome)) {
      const other = await probe(control);
      if (!other || !isConclusive(other)) continue;
      const isSame = isSameResponse(signature, createSignature(control.url, other));
      // If the root page responds differently, the site is up, however many pages were deleted or moved.
      if (!isSame && isPermanent(outcome) && control.url === state.controlUrls?.[0]) return undefined;
      if (isSame) sample = [control, other];
      margin += isSame ? 1 : -1;
      if (Math.abs(margin) === DECISIVE_MARGIN) break;
    }
    if (!sample || margin <= 0) return undefined;
    if (outcome.kind !== 'redirect') return signature;
    const ends = [await followRedirects(entry, outcome, probe), await followRedirects(...sample, probe)];
    if (isSameResponse(ends[0], ends[1])) return signature;
    state.harmlessRedirects.add(signature.description);
    return undefined;
  }

  async #selectControls(state: OriginState, url: string, outcome: FetchOutcome): Promise<FrontierEntry[]> {
    const readRecords = (urls: string[]) =>
      this.#store.database.getMany<UrlRecord>(urls.map((control) => createPageKey(URLS, control)));
    if (!state.controlUrls || !(await readRecords(state.controlUrls)).every(isUsableControl))
      state.controlUrls = await this.#sampleControlUrls(getOrigin(url));
    const records = await readRecords(state.controlUrls);
    const [rootPage, ...innerPages] = state.controlUrls.map((control, index) => ({
      url: control,
      depth: 0,
      validators: records[index]?.validators,
    }));
    const target = outcome.kind === 'redirect' ? removeQuery(outcome.location) : undefined;
    const isOther = (control?: FrontierEntry): boolean => !!control && control.url !== url && control.url !== target;
    const others = innerPages.filter(isOther);
    // The root page often needs no session, so it is a control only for a permanent change, or on a very small site.
    if (outcome.kind === 'redirect' && !outcome.isTemporary && rootPage?.url === target) return [];
    const needsRootPage = isOther(rootPage) && (isPermanent(outcome) || others.length < 2);
    return (needsRootPage ? [rootPage, ...others] : others).slice(0, CONTROL_COUNT);
  }

  /** The sample is ordered by hash, so that it does not come from one section of the site. */
  async #sampleControlUrls(origin: string): Promise<string[]> {
    const prefix = createPageKey(URLS, `${origin}/`);
    let rootPage: { url: string; depth: number; visitedAt: number } | undefined;
    let sample: { url: string; hash: number }[] = [];
    for await (const entries of this.#store.database.scanBatches(prefix)) {
      for (const { key, value } of entries) {
        const record = unpack<UrlRecord>(value);
        if (!isUsableControl(record)) continue;
        const url = `${origin}/${key.slice(prefix.length)}`;
        const { depth, visitedAt = 0 } = record;
        if (!rootPage || (depth - rootPage.depth || rootPage.visitedAt - visitedAt) < 0)
          rootPage = { url, depth, visitedAt };
        sample.push({ url, hash: hashUrl(url) });
      }
      sample = sample.sort((a, b) => a.hash - b.hash).slice(0, CONTROL_COUNT + 2);
    }
    return rootPage ? [...new Set([rootPage.url, ...sample.map(({ url }) => url)])] : [];
  }
}

function isPermanent(outcome: FetchOutcome): boolean {
  return outcome.kind === 'gone' || (outcome.kind === 'redirect' && !outcome.isTemporary);
}

function isUsableControl(record: UrlRecord | undefined): boolean {
  return record?.digest !== undefined && record.pass > 0 && (record.status ?? 200) < 300;
}

/** False for a timeout, a 5xx or a URL that was not requested, none of which changes a stored page. */
function isConclusive(outcome: FetchOutcome): boolean {
  if (outcome.kind === 'retry' || ('isTransient' in outcome && outcome.isTransient)) return false;
  return outcome.kind === 'unchanged' || outcome.responseSummary?.status !== undefined;
}

/** The signature of the last response in a chain of redirects. */
async function followRedirects({ url }: FrontierEntry, first: FetchOutcome, probe: Probe): Promise<Signature> {
  let outcome = first;
  for (let hops = 1; outcome.kind === 'redirect' && hops < MAX_REDIRECTS; hops++) {
    const next = await probe({ url: outcome.location, depth: 0, cookies: outcome.cookies });
    if (!next) break;
    outcome = next;
  }
  return createSignature(url, outcome);
}

function createSignature(url: string, outcome: FetchOutcome): Signature {
  if (outcome.kind === 'redirect')
    return { description: formatMessage('crawl.outageRedirect', { url: removeQuery(outcome.location) }) };
  if (outcome.kind !== 'page')
    return {
      description: formatMessage('crawl.outageFailure', { cause: 'reason' in outcome ? outcome.reason : outcome.kind }),
    };
  const { title, text } = unpackDocument(outcome.document.bytes);
  const description = formatMessage('crawl.outageContent', { title: toSingleLine(title, MAX_SHOWN_TITLE_LENGTH) });
  return { description, title, words: extractWords(url, text) };
}

function isSameResponse(a: Signature, b: Signature): boolean {
  if (a.description !== b.description || a.title !== b.title) return false;
  return !a.words || !b.words || computeSimilarity(a.words, b.words) >= SAME_SIMILARITY;
}

/** Without the requested path and words that have digits, since an error page often shows those, a time or an id. */
function extractWords(url: string, text: string): Set<string> {
  const path = getPathAndQuery(url);
  const start = text.slice(0, COMPARED_CHARACTERS);
  const words = (path === '/' ? start : start.replaceAll(path, ' ')).match(/[\p{L}\p{M}\p{N}]+/gu) ?? [];
  return new Set(words.filter((word) => !/\d/.test(word)));
}

function computeSimilarity(a: Set<string>, b: Set<string>): number {
  const unionSize = a.union(b).size;
  return unionSize === 0 ? 1 : (a.size + b.size - unionSize) / unionSize;
}

function removeQuery(url: string): string {
  return url.split(/[?;]/, 1)[0];
}

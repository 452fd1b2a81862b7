import { formatMessage } from '../../../protocol/catalog/index.ts';
import { createClient } from '../../../protocol/client.ts';
import { ignoreTransientError } from '../../../protocol/errors.ts';
import type { Explanation } from '../../../protocol/messages/crawl.ts';
import { storeExplain } from '../../../protocol/messages/internal/store-crawl.ts';
import { DEFAULT_COLLECTION } from '../../../protocol/settings/collections.ts';
import type { ReplyOf } from '../../../protocol/transport/endpoint.ts';
import { MAX_TEXT_LENGTH } from '../../../protocol/units.ts';
import { unpackDocument } from '../../common/document/document.ts';
import { areDuplicates } from '../../common/document/fingerprint.ts';
import { getUrlDomain, parseSite } from '../../common/url/domains.ts';
import { resolveLink } from '../../common/url/links.ts';
import { getHostname, getOrigin, normaliseUrl } from '../../common/url/urls.ts';
import type { DomainContext } from '../context.ts';
import { getBudget } from '../frontier/budget.ts';
import { getDueTime } from '../frontier/recrawl-policy.ts';
import { type Crawl, SEED_REMOVED_REASON } from '../frontier/scope.ts';
import { loadSiteCrawls } from '../frontier/site-state.ts';
import { getFailure, hasReachedPageLimit, hasWork, isRemoved } from '../frontier/sites.ts';
import { detectTrapUrl } from '../frontier/trap-detector.ts';
import { createPageKey, DOCUMENTS, type Site, URLS, type UrlRecord } from '../store/schema.ts';

type StoreExplanation = ReplyOf<typeof storeExplain>;

const SAMPLED_CHARACTERS = 4000;
const MAX_SAMPLED_WORDS = 200;
const MAX_DUPLICATE_CANDIDATES = 100;
const QUERY_WORDS = 6;
const MAX_SHOWN_HOPS = 12;

function explainUncoveredUrl(url: string): Explanation {
  const reason = formatMessage('crawl.notCovered', { host: new URL(url).host, origin: getOrigin(url) });
  return { url, indexed: false, state: 'unknown', reason };
}

/** Why a URL of one of this store's domains is or is not in the index. */
export async function explainUrl(context: DomainContext, url: string): Promise<StoreExplanation> {
  const record = await context.store.database.get<UrlRecord>(createPageKey(URLS, url));
  const site = context.sites.findEnclosing(url);
  const crawls = site ? await loadSiteCrawls(context, site) : [];
  if (!record) {
    if (!site) return explainUncoveredUrl(url);
    const reason = await describeUnseenUrl(context, site, crawls, url);
    return { url, indexed: false, state: 'unknown', site: site.key, reason };
  }
  const { state, depth, location, canonical, robots, visitedAt, changedAt } = record;
  const retryAfterMs = context.httpClient.rateLimiter.getRetryAfterMs(getHostname(url));
  const seededSite = crawls[0]?.findSite(url);
  const remarks = [
    record.isTruncated && formatMessage('crawl.truncated', { limit: MAX_TEXT_LENGTH.toLocaleString('en') }),
    seededSite && crawls[0].isSeedRemoved(seededSite) && record.reason !== SEED_REMOVED_REASON && SEED_REMOVED_REASON,
    location && record.digest && formatMessage('crawl.stillIndexed'),
    robots,
    site?.pausedAt && formatMessage('crawl.sitePaused'),
    retryAfterMs > 0 && formatMessage('crawl.hostBackoff', { seconds: Math.ceil(retryAfterMs / 1000) }),
  ];
  const reason = location ? await describeRedirect(context, url, location) : describeRecord(record, site);
  return {
    url,
    indexed: record.digest !== undefined,
    reason: [reason, ...remarks].filter(Boolean).join('. '),
    state,
    site: site?.key,
    collection: record.collection ?? DEFAULT_COLLECTION,
    content: record.digest ? await readContent(context, url) : undefined,
    depth: record.pass > 0 ? depth : undefined,
    location,
    canonical,
    robots,
    visitedAt,
    changedAt,
    dueAt: site && site.pausedAt === undefined ? getDueTime(site, record) : undefined,
  };
}

function describeRecord({ state, digest, reason, pass, stored }: UrlRecord, site: Site | undefined): string {
  if (digest !== undefined) {
    if (reason && state === 'skipped') return formatMessage('crawl.refetchSkipped', { cause: reason });
    if (reason) return formatMessage('crawl.refetchFailed', { cause: reason });
    return pass > 0 && stored ? formatMessage('crawl.indexed') : formatMessage('crawl.imported');
  }
  if (state !== 'queued') return reason ?? formatMessage('crawl.notIndexed');
  if (site?.pass === pass && site.counters.queued > 0) return formatMessage('crawl.queued');
  return site && hasReachedPageLimit(site) ? describePageLimit(site) : formatMessage('crawl.endedBeforeFetch');
}

async function describeUnseenUrl(
  { httpClient }: DomainContext,
  site: Site,
  crawls: Crawl[],
  url: string,
): Promise<string> {
  if (isRemoved(site, url)) return formatMessage('crawl.siteRemoved');
  const seededSite = crawls[0]?.findSite(url);
  const skipReason = (seededSite && crawls[0].getSkipReason({ url, depth: 0 }, seededSite)) ?? detectTrapUrl(url);
  if (skipReason) return skipReason;
  if ((await httpClient.robots.peek(getOrigin(url)))?.isAllowed(url) === false)
    return formatMessage('fetch.disallowed');
  if (hasReachedPageLimit(site)) return describePageLimit(site);
  const failure = getFailure(site);
  if (failure) return formatMessage('crawl.siteFailed', { cause: failure });
  if (hasWork(site) && !site.isRefreshing) return formatMessage('crawl.undiscovered');
  const { depth } = site.settings;
  const budget = getBudget(site.settings);
  const limit =
    depth === undefined
      ? budget && formatMessage('crawl.budgetLimit', { budget })
      : formatMessage('crawl.depthLimit', { depth });
  return limit ? formatMessage('crawl.unlinkedWithinLimit', { limit }) : formatMessage('crawl.unlinked');
}

function describePageLimit({ settings }: Site): string {
  return formatMessage('crawl.pageLimitFirst', { limit: settings.maxPages });
}

async function describeRedirect({ store }: DomainContext, url: string, location: string): Promise<string> {
  const chain = [url];
  for (let next = location; chain.length < MAX_SHOWN_HOPS;) {
    if (chain.includes(next)) return formatMessage('crawl.redirectLoop', { url: location });
    chain.push(next);
    const record = await store.database.get<UrlRecord>(createPageKey(URLS, next));
    if (record?.digest) return formatMessage('crawl.redirectIndexed', { url: next });
    if (!record?.location)
      return [
        formatMessage('crawl.redirect', { url: next }),
        record?.reason && formatMessage('crawl.redirectTarget', { reason: record.reason }),
      ]
        .filter(Boolean)
        .join('. ');
    next = record.location;
  }
  return formatMessage('crawl.redirect', { url: location });
}

/**
 * Reads a page's fingerprint and longest words. Long words are rare, so a query for them mostly finds the page's
 * duplicates.
 */
async function readContent({ store }: DomainContext, url: string): Promise<StoreExplanation['content']> {
  const [bytes] = await store.database.getBytes([createPageKey(DOCUMENTS, url)]);
  if (!bytes) return undefined;
  const { title, text, fingerprint } = unpackDocument(bytes);
  const words = `${title} ${text.slice(0, SAMPLED_CHARACTERS)}`.toLowerCase().split(/\s+/).slice(0, MAX_SAMPLED_WORDS);
  const plainWords = [...new Set(words.flatMap((word) => /^[\p{L}\p{M}\p{N}]{1,30}(?=[.,]?$)/u.exec(word) ?? []))];
  // A word of the URL would rank this page above its duplicates, which most queries do not.
  const queryWords = plainWords.filter((word) => !url.toLowerCase().includes(word)).sort((a, b) => b.length - a.length);
  return fingerprint && { title, fingerprint, words: queryWords.slice(0, QUERY_WORDS) };
}

async function requestExplanation({ router }: DomainContext, url: string): Promise<StoreExplanation> {
  return (await router.requestOwner(getUrlDomain(url), storeExplain, { url })) ?? explainUncoveredUrl(url);
}

/** Explains the first candidate URL of `address` that a store has a record for. */
export async function explainAddress(context: DomainContext, address: string): Promise<Explanation> {
  const replies: StoreExplanation[] = [];
  for (const url of listCandidateUrls(address)) {
    replies.push(await requestExplanation(context, url));
    if (replies.at(-1)?.state !== 'unknown') break;
  }
  const { content, ...explanation } =
    replies.find(({ state }) => state !== 'unknown') ?? replies.find(({ site }) => site) ?? replies[0];
  const duplicateOf = content && (await findShownDuplicate(context, explanation.url, content));
  if (!duplicateOf) return explanation;
  const reason = `${explanation.reason}. ${formatMessage('crawl.duplicate', { url: duplicateOf })}`;
  return { ...explanation, duplicateOf, reason };
}

/** The URL as given, and then without tracking parameters, with the other trailing slash, and with `www.` toggled. */
function listCandidateUrls(address: string): Set<string> {
  const { url, hasScheme } = parseSite(address);
  const variants = hasScheme ? [url] : [normaliseUrl(`https://${address}`) ?? url, url];
  // An import keeps the parameters that a crawl drops.
  const exact = variants.flatMap((variant) => [variant, resolveLink(variant, variant) ?? variant]);
  const toggleSlash = (candidate: string): string => candidate.replace(/\/?(?=\?|$)/, (slash) => (slash ? '' : '/'));
  const toggleWww = (candidate: string): string =>
    candidate.replace(/\/\/(www\.)?/, (_, www) => (www ? '//' : '//www.'));
  const onHost = [...exact, ...exact.map(toggleSlash)];
  return new Set(
    [...onHost, ...(hasScheme ? [] : onHost.map(toggleWww))].flatMap((candidate) => normaliseUrl(candidate) ?? []),
  );
}

/** Duplicates are collapsed at query time, so this searches for the page's own words and inspects the hits. */
async function findShownDuplicate(
  context: DomainContext,
  url: string,
  { title, words, fingerprint }: NonNullable<StoreExplanation['content']>,
): Promise<string | undefined> {
  if (words.length === 0) return undefined;
  const client = createClient(context.runtime.bus, { asOperator: true, retryTimeoutMs: 0 });
  const { hits = [] } =
    (await ignoreTransientError(
      client.search(words.join(' '), { engines: ['local'], match: 'all', limit: MAX_DUPLICATE_CANDIDATES }),
    )) ?? {};
  if (hits.some((hit) => hit.url === url)) return undefined;
  for (const hit of hits.filter((candidate) => candidate.title === title || title === '')) {
    const other = await ignoreTransientError(requestExplanation(context, hit.url));
    if (areDuplicates(other?.content?.fingerprint, fingerprint)) return hit.url;
  }
  return undefined;
}

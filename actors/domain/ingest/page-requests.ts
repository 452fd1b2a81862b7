import { formatMessage } from '../../../protocol/catalog/index.ts';
import { KachiError } from '../../../protocol/errors.ts';
import { dropPages, movePages, type PackedPage, putPages } from '../../../protocol/messages/internal/store.ts';
import { importPages, type moveToCollection, type removePages } from '../../../protocol/messages/pages.ts';
import { checkCollection, requireCollection } from '../../../protocol/settings/collections.ts';
import type { ParsedRequestOf, ReplyOf } from '../../../protocol/transport/endpoint.ts';
import { getSite, getUrlDomain, parseSite } from '../../common/url/domains.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import type { DomainContext } from '../context.ts';
import { coversSite } from '../frontier/sites.ts';
import { packPage } from '../store/pages.ts';
import { parseImportedPage } from './imported-page.ts';
import { waitUntilSearchable } from './searchable.ts';

/** Shorter than the caller's timeout, so that the caller receives the specific error. */
const SEARCHABLE_TIMEOUT_MS = importPages.timeoutMs - 10_000;

export async function routeImport(
  { runtime, router }: DomainContext,
  request: ParsedRequestOf<typeof importPages>,
): Promise<ReplyOf<typeof importPages>> {
  requireCollection(runtime.settings, request.collection);
  const pages: PackedPage[] = [];
  const rejected: { index: number; reason: string }[] = [];
  for (const [index, input] of request.pages.entries()) {
    const page = parseImportedPage(input);
    if (page === undefined) continue;
    const reason = typeof page === 'string' ? page : checkCollection(runtime.settings, page.collection)?.message;
    if (reason) rejected.push({ index, reason });
    else if (typeof page !== 'string')
      pages.push(packPage({ ...page, collection: page.collection ?? request.collection }));
  }
  const replies = await router.sendToOwners(
    putPages,
    pages,
    ([url]) => getUrlDomain(url),
    (partition) => ({ requestId: request.requestId, pages: partition }),
  );
  const heads = Object.fromEntries([...replies].map(([store, { head }]) => [store, head]));
  if (request.wait) await waitUntilSearchable(runtime, heads, SEARCHABLE_TIMEOUT_MS);
  return { indexed: pages.length, rejected, heads };
}

export async function routeRemoval(
  { runtime, router }: DomainContext,
  { requestId, target, dryRun }: ParsedRequestOf<typeof removePages>,
): Promise<ReplyOf<typeof removePages>> {
  const parsed = parseTarget(target);
  const reply = await router.requestVerifiedOwner(parsed.domain, dropPages, { requestId, ...parsed, dryRun });
  if (reply && !dryRun) await waitUntilSearchable(runtime, reply.heads, SEARCHABLE_TIMEOUT_MS);
  const configured = parsed.site ? findConfiguredSites(runtime, parsed.site) : [];
  return {
    removed: reply?.removed ?? 0,
    sites: reply?.sites,
    configured: configured.length > 0 ? configured : undefined,
  };
}

export async function routeMove(
  { runtime, router }: DomainContext,
  { requestId, target, collection }: ParsedRequestOf<typeof moveToCollection>,
): Promise<ReplyOf<typeof moveToCollection>> {
  requireCollection(runtime.settings, collection);
  const parsed = parseTarget(target);
  const reply = await router.requestVerifiedOwner(parsed.domain, movePages, { requestId, ...parsed, collection });
  if (!reply) throw new KachiError('not_found', formatMessage('crawl.noPages', { site: parsed.domain }));
  await waitUntilSearchable(runtime, reply.heads, SEARCHABLE_TIMEOUT_MS);
  return { moved: reply.moved, sites: reply.sites };
}

/** A target with a path, even just `/`, is one page. A bare host or origin is a site, given as a host pattern. */
function parseTarget(target: string): { domain: string; url?: string; site?: string } {
  const { url, domain, hostPattern, hasScheme } = parseSite(target);
  const isPage = /[/?]/.test(hasScheme ? target.replace('://', '') : target.replace(/\/$/, ''));
  if (isPage && !hasScheme) throw new KachiError('bad_request', formatMessage('crawl.partialUrl'));
  return isPage ? { domain, url } : { domain, site: hostPattern };
}

/** The sites under `hostPattern` that `kachi up` crawls at each start. */
function findConfiguredSites({ settings, membership }: Runtime, hostPattern: string) {
  const { domains, manual } = settings;
  // With the `manual` setting and no `domains`, it crawls Kachi's user manual, which each gateway serves.
  const setting = manual && domains.length === 0 ? ('manual' as const) : ('domains' as const);
  const seeds =
    setting === 'manual'
      ? membership.listKnown('gateway').flatMap(({ url }) => url ?? [])
      : domains.map(({ seed }) => seed);
  return [...new Set(seeds.map(getSite))].flatMap((site) =>
    coversSite(hostPattern, { key: site }) ? { site, setting } : [],
  );
}

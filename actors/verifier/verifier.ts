import { formatMessage } from '../../protocol/catalog/index.ts';
import { hasPages } from '../../protocol/messages/internal/shard.ts';
import type { Verdict, VerifyRequest } from '../../protocol/messages/internal/verifier.ts';
import { parseFilter } from '../../protocol/query/parser.ts';
import { DEFAULT_COLLECTION, isReadable } from '../../protocol/settings/collections.ts';
import { Analyser } from '../common/analysis/analyser.ts';
import { createAnalysisConfig } from '../common/analysis/config.ts';
import { Deadline } from '../common/async/concurrency.ts';
import { parseResponse } from '../common/document/parser.ts';
import { createCredentialHeaders, hasCredentials } from '../common/http/credentials.ts';
import { isSuccess } from '../common/http/fetcher.ts';
import { ConfiguredSites } from '../common/http/site-settings.ts';
import { QueryMatcher } from '../common/matching/query-matcher.ts';
import { getSite, listEnclosingSites } from '../common/url/domains.ts';
import { getOrigin, normaliseUrl } from '../common/url/urls.ts';
import type { Runtime } from '../runtime/runtime.ts';
import { TABLES } from '../runtime/state/tables.ts';
import { LiveFetcher } from './live-fetcher.ts';
import { classifyPage } from './page-classifier.ts';
import { classifyError, classifyStatus, createUnverifiedVerdict, TIMEOUT_VERDICT } from './verdicts.ts';

/** The state that the pages of one request share. */
interface BatchContext {
  matcher: QueryMatcher;
  deadline: Deadline;
  /** The origins of the operator's seeds, which may be private addresses. */
  trustedOrigins: ReadonlySet<string>;
  collections: string[] | undefined;
}

const NO_ORIGINS: ReadonlySet<string> = new Set();
/** The number of client-side redirects that are followed, in addition to HTTP redirects. */
const MAX_CLIENT_REDIRECTS = 2;
const MAX_CLIENT_REDIRECT_DELAY_SECONDS = 5;

export class Verifier {
  readonly #runtime: Runtime;
  readonly #analyser: Analyser;
  readonly #fetcher: LiveFetcher;
  readonly #configuredSites: ConfiguredSites;

  constructor(runtime: Runtime) {
    const { settings } = runtime;
    this.#runtime = runtime;
    this.#analyser = new Analyser(createAnalysisConfig(settings));
    this.#fetcher = new LiveFetcher(settings.crawl);
    this.#configuredSites = new ConfiguredSites(settings);
    runtime.onStop(() => this.#fetcher.close());
  }

  /** Returns a verdict for each page within `timeoutMs`. */
  async verify({ query, filter = '', pages, collections, timeoutMs }: VerifyRequest): Promise<Verdict[]> {
    const deadline = new Deadline(timeoutMs);
    try {
      const trustedOrigins =
        (pages.some(({ isLocal }) => isLocal) && (await deadline.race(this.#loadTrustedOrigins()))) || NO_ORIGINS;
      const batch = {
        matcher: new QueryMatcher(query, this.#analyser, parseFilter(filter)),
        deadline,
        trustedOrigins,
        collections,
      };
      const verdicts = pages.map((page) => this.#verifyPage(page, batch).catch(classifyError));
      return await Promise.all(verdicts.map(async (verdict) => (await deadline.race(verdict)) ?? TIMEOUT_VERDICT));
    } finally {
      deadline.cancel();
    }
  }

  /** If JetStream is unavailable, only configured seeds are returned, so public pages can still be verified. */
  async #loadTrustedOrigins(): Promise<ReadonlySet<string>> {
    const crawledOrigins = await this.#runtime.state
      .table<true>(TABLES.privateOrigins)
      .listKeysWithTombstones()
      .catch(() => []);
    return new Set([...crawledOrigins, ...this.#runtime.settings.domains.map(({ seed }) => new URL(seed).origin)]);
  }

  async #isReadablePage(url: string, collections: string[] | undefined): Promise<boolean> {
    return !collections || (await this.#runtime.bus.request(hasPages, { urls: [url], collections })).exists[0];
  }

  async #verifyPage(
    { url: hitUrl, isLocal, collection }: VerifyRequest['pages'][number],
    { matcher, deadline, trustedOrigins, collections }: BatchContext,
  ): Promise<Verdict> {
    const startUrl = normaliseUrl(hitUrl);
    if (!startUrl) return createUnverifiedVerdict(formatMessage('verify.notWebUrl'));
    const site = isLocal
      ? listEnclosingSites(startUrl).flatMap((name) => this.#configuredSites.findBySite(name) ?? [])[0]
      : undefined;
    const { crawl } = this.#runtime.settings;
    const settings = { ...crawl, ...site };
    // Content fetched with credentials is private, unless the site's settings assign it to this public collection.
    const mayUseCredentials =
      collection !== undefined &&
      isReadable(collections, collection) &&
      (site?.collection === collection || !isReadable(this.#runtime.access.anonymous.collections, collection));
    let hasSentCredentials = false;
    // A redirect from one trusted origin must not reach another.
    const origins = isLocal && trustedOrigins.has(getOrigin(startUrl)) ? new Set([getOrigin(startUrl)]) : NO_ORIGINS;
    const request = { addressPolicy: { origins, ranges: settings.allowAddresses }, route: settings };
    for (let url = startUrl, clientRedirectCount = 0; ; clientRedirectCount++) {
      const isSameSite = isLocal && getSite(url) === getSite(startUrl);
      const credentials = isSameSite ? this.#configuredSites.findCredentials(getOrigin(url)) : undefined;
      const headers =
        credentials && (mayUseCredentials || !hasCredentials(credentials))
          ? createCredentialHeaders(credentials)
          : undefined;
      hasSentCredentials ||= mayUseCredentials && hasCredentials(credentials);
      const response = await this.#fetcher.fetchPage({ ...request, url, headers }, deadline);
      if (hasSentCredentials && response.url !== startUrl && !(await this.#isReadablePage(response.url, collections))) {
        return createUnverifiedVerdict(formatMessage('verify.unreadableRedirect'));
      }
      if (!isSuccess(response)) return classifyStatus(response.status);
      if (deadline.remainingMs === 0) return TIMEOUT_VERDICT;
      const page = await parseResponse(response.url, response, settings.encoding);
      if (!page) return createUnverifiedVerdict(formatMessage('verify.unsupportedType'));
      if (page.isGarbled) return createUnverifiedVerdict(formatMessage('verify.unknownEncoding'));
      if (collection !== DEFAULT_COLLECTION) page.document.collection = collection;
      this.#analyser.trimCache();
      const verdict = classifyPage(
        { ...page, url: response.url, requestedUrl: startUrl, isTruncated: response.isTruncated },
        matcher,
      );
      if (verdict !== 'redirect') return verdict;
      if (
        !page.redirect ||
        page.redirect.seconds > MAX_CLIENT_REDIRECT_DELAY_SECONDS ||
        clientRedirectCount === MAX_CLIENT_REDIRECTS
      ) {
        return createUnverifiedVerdict(formatMessage('verify.onlyRedirect'));
      }
      url = page.redirect.url;
    }
  }
}

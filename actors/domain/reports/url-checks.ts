import { hash } from 'node:crypto';
import { getErrorMessage } from '../../../protocol/errors.ts';
import { storeCheckUrl } from '../../../protocol/messages/internal/store-reports.ts';
import type { CheckedUrl, checkUrl } from '../../../protocol/messages/url-check.ts';
import type { ParsedRequestOf, RequestOf } from '../../../protocol/transport/endpoint.ts';
import { PrivateAddressError } from '../../common/http/address-guard.ts';
import { RedirectError } from '../../common/http/redirects.ts';
import { RobotsDisallowedError, RobotsUnavailableError } from '../../common/robots/robots.ts';
import { getUrlDomain } from '../../common/url/domains.ts';
import { normaliseUrl } from '../../common/url/urls.ts';
import type { DomainContext } from '../context.ts';
import type { CrawlService } from '../crawl-service.ts';

type Failure = NonNullable<CheckedUrl['failure']>;

const FETCH_TIMEOUT_MS = 30_000;
const FAILURE_KIND_BY_ERROR_CODE: Record<string, Failure['kind']> = {
  ENOTFOUND: 'unresolved',
  ECONNREFUSED: 'refused',
};

/**
 * Forwards a URL check to the process that rate-limits its host: the domain's owner, or else the store from
 * `chooseStore`.
 */
export async function routeUrlCheck(context: DomainContext, request: RequestOf<typeof checkUrl>): Promise<CheckedUrl> {
  const domain = getUrlDomain(normaliseUrl(request.url) as string);
  return (
    (await context.router.requestOwner(domain, storeCheckUrl, request)) ??
    context.runtime.bus.request(storeCheckUrl, request, { to: chooseStore(context, domain) })
  );
}

/**
 * Chooses a store by rendezvous hashing, so that all processes agree. A domain that is only checked gets no owner or
 * process.
 */
function chooseStore({ runtime: { membership }, store }: DomainContext, domain: string): string {
  const running = membership
    .listKnown('domain')
    .filter((status) => !status.dedicated && !membership.isUnresponsive(status));
  const ranked = running.map(({ id }) => [hash('sha1', `${id} ${domain}`), id]).sort();
  return ranked[0]?.[1] ?? store.id;
}

export async function checkUrlLocally(
  crawlService: CrawlService,
  { wantsBody, isNamed, ...request }: ParsedRequestOf<typeof checkUrl>,
): Promise<CheckedUrl> {
  const url = normaliseUrl(request.url) as string;
  try {
    const limits = wantsBody ? {} : { shouldReadBody: () => false, timeoutMs: FETCH_TIMEOUT_MS };
    const response = await crawlService.fetchPolitely({ ...request, url, isTrustedOrigin: isNamed, ...limits });
    const { status, headers, body, isTruncated } = response;
    return { url: response.url, status, headers, body, isCut: isTruncated };
  } catch (error) {
    const failure = { kind: classifyError(error), message: getErrorMessage(error) };
    return { url, status: 0, headers: {}, body: new Uint8Array(), isCut: false, failure };
  }
}

function classifyError(error: unknown): Failure['kind'] {
  if (error instanceof RobotsDisallowedError) return 'robots';
  if (error instanceof PrivateAddressError) return 'private';
  if (error instanceof RedirectError) return 'redirects';
  if (error instanceof RobotsUnavailableError) return error.status === 429 ? 'robots' : classifyError(error.cause);
  return FAILURE_KIND_BY_ERROR_CODE[(error as NodeJS.ErrnoException | undefined)?.code ?? ''] ?? 'network';
}

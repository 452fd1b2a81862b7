import ipaddr from 'ipaddr.js';
import { formatMessage } from '../../../protocol/catalog/index.ts';
import type { QueryRequest } from '../../../protocol/messages/query.ts';
import { getHeader, isLocalRequest, type RequestContext } from './context.ts';
import { HttpError } from './errors.ts';
import type { Quota } from './rate-limiter.ts';

const HITS_PER_VERIFICATION = 10;
const ROWS_PER_REQUEST = 100;
const LOCALLY_EXEMPT_QUOTAS: Quota[] = ['requests', 'authenticationFailures'];

/** Consumes `cost` tokens of the client's `quota`, or throws a 429 if too few remain. */
export function consumeQuota(context: RequestContext, quota: Quota, cost = 1): void {
  if (!isExempt(context, quota))
    rejectIfLimited(quota, context.env.gateway.rateLimiter.consumeTokens(quota, getClientKey(context), cost));
}

/** Throws the 429 that `consumeQuota` would, but consumes no token. */
export function checkQuota(context: RequestContext, quota: Quota): void {
  if (!isExempt(context, quota))
    rejectIfLimited(quota, context.env.gateway.rateLimiter.getWaitSeconds(quota, getClientKey(context)));
}

function isExempt(context: RequestContext, quota: Quota): boolean {
  return (
    context.get('identity')?.caller.isOperator || (LOCALLY_EXEMPT_QUOTAS.includes(quota) && isLocalRequest(context))
  );
}

function rejectIfLimited(quota: Quota, waitSeconds: number): void {
  if (waitSeconds === 0) return;
  throw new HttpError('overloaded', formatMessage('request.rateLimited', { seconds: waitSeconds, quota }), {
    status: 429,
    headers: { 'retry-after': String(waitSeconds) },
  });
}

export function consumeQueryQuota(
  context: RequestContext,
  { verify, limit = 10 }: Pick<QueryRequest, 'verify' | 'limit'>,
): void {
  if (verify) consumeQuota(context, 'verifications', Math.max(1, Math.ceil(limit / HITS_PER_VERIFICATION)));
  consumeRowQuota(context, limit);
}

/** Consumes one additional request token per `ROWS_PER_REQUEST` rows. */
export function consumeRowQuota(context: RequestContext, rowCount: number): void {
  if (rowCount > ROWS_PER_REQUEST) consumeQuota(context, 'requests', Math.floor(rowCount / ROWS_PER_REQUEST));
}

/** The rate limit key: an IPv4 address, or an IPv6 /64 prefix, since one client can use every address in it. */
function getClientKey(context: RequestContext): string {
  const forwarded = context.env.gateway.settings.http.behindProxy ? getHeader(context, 'x-forwarded-for') : undefined;
  const address = forwarded?.split(',').at(-1)?.trim() ?? context.env.incoming.socket.remoteAddress ?? '';
  if (!ipaddr.isValid(address)) return 'unknown';
  const bytes = ipaddr.process(address).toByteArray();
  return bytes.slice(0, 8).join('.');
}

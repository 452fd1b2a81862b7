import { formatMessage } from '../../protocol/catalog/index.ts';
import { getErrorMessage } from '../../protocol/errors.ts';
import type { Verdict } from '../../protocol/messages/internal/verifier.ts';
import { PrivateAddressError } from '../common/http/address-guard.ts';
import { isGone } from '../common/http/fetcher.ts';
import { RedirectError } from '../common/http/redirects.ts';
import { RobotsDisallowedError, RobotsUnavailableError } from '../common/robots/robots.ts';

export const createDroppedVerdict = (reason: string): Verdict => ({ state: 'dropped', reason });
export const createUnverifiedVerdict = (reason: string): Verdict => ({ state: 'unverified', reason });

export const TIMEOUT_VERDICT = createUnverifiedVerdict(formatMessage('verify.timeout'));

export class DeadlineExceededError extends Error {
  override readonly name = 'TooSlowError';
}

/** Statuses that sites return to bots for pages that browsers can load. */
const BOT_BLOCKING_STATUSES = [401, 402, 403, 407, 429, 451, 999];

const DEAD_HOST_REASONS = new Map([
  ['ENOTFOUND', formatMessage('verify.unknownHost')],
  ['ECONNREFUSED', formatMessage('verify.connectionRefused')],
]);

/** The verdict for a non-2xx `status`. */
export function classifyStatus(status: number): Verdict {
  if (isGone(status)) return createDroppedVerdict(formatMessage('verify.deadStatus', { status }));
  if (BOT_BLOCKING_STATUSES.includes(status))
    return createUnverifiedVerdict(formatMessage('verify.blocked', { status }));
  return createUnverifiedVerdict(formatMessage('verify.httpError', { status }));
}

/** The verdict for a failed fetch. Only an error that proves the link dead drops the hit. */
export function classifyError(error: unknown): Verdict {
  if (error instanceof RobotsUnavailableError) {
    return error.status === undefined ? classifyError(error.cause) : createUnverifiedVerdict(`${error.message}.`);
  }
  if (error instanceof DeadlineExceededError) return TIMEOUT_VERDICT;
  if (error instanceof RobotsDisallowedError) return createUnverifiedVerdict(formatMessage('verify.disallowed'));
  // The reason omits the address, which must not be disclosed to the caller.
  if (error instanceof PrivateAddressError) return createUnverifiedVerdict(formatMessage('verify.privateAddress'));
  if (error instanceof RedirectError)
    return createDroppedVerdict(formatMessage('verify.deadRedirect', { cause: error.message }));
  const deadHostReason = DEAD_HOST_REASONS.get((error as NodeJS.ErrnoException | undefined)?.code ?? '');
  return deadHostReason
    ? createDroppedVerdict(formatMessage('verify.dead', { cause: deadHostReason }))
    : createUnverifiedVerdict(formatMessage('verify.fetchFailed', { cause: getErrorMessage(error) }));
}

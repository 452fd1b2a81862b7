import type { CheckedUrl } from '../../../protocol/messages/url-check.ts';
import type { Validators } from '../schema.ts';

/** Some servers' validators never change, so this many conditional checks are followed by an unconditional GET. */
export const MAX_CONDITIONAL_CHECKS = 10;
/** Last-Modified, and an ETag derived from it, cannot distinguish two edits within one second. */
const MIN_VALIDATOR_AGE_MS = 1000;

export interface TimedResponse extends CheckedUrl {
  fetchedAt: number;
}

export type SendRequest = (method: 'HEAD' | 'GET', headers: Record<string, string>) => Promise<TimedResponse>;

/** `response` is undefined if the page is not modified. */
export interface ConditionalFetchResult {
  response?: TimedResponse;
  validators?: Validators;
}

/** Fetches a page unless it matches `known`. Uses a conditional GET, or HEAD if the server ignores conditions. */
export async function fetchIfModified(
  sendRequest: SendRequest,
  known: Validators | undefined,
): Promise<ConditionalFetchResult> {
  if (!known || known.cheapChecks >= MAX_CONDITIONAL_CHECKS)
    return createFetchResult(await sendRequest('GET', {}), false);
  const unchanged = { validators: { ...known, cheapChecks: known.cheapChecks + 1 } };
  if (known.prefersHead) {
    const head = await sendRequest('HEAD', {});
    return head.status === 200 && matchesValidators(known, head)
      ? unchanged
      : createFetchResult(await sendRequest('GET', {}), head.status === 200);
  }
  const response = await sendRequest('GET', {
    ...(known.etag && { 'if-none-match': known.etag }),
    ...(known.modified && { 'if-modified-since': known.modified }),
  });
  if (response.status !== 304) return createFetchResult(response, matchesValidators(known, response));
  // If the redirects now end at another URL, the 304 refers to a different page.
  return response.url === known.url ? unchanged : createFetchResult(await sendRequest('GET', {}), false);
}

function createFetchResult(response: TimedResponse, prefersHead: boolean): ConditionalFetchResult {
  const { etag, 'last-modified': modified, date } = response.headers;
  const age = (date ? Date.parse(date) : Date.now()) - Date.parse(modified ?? '');
  if ((!etag && !modified) || Math.abs(age) <= MIN_VALIDATOR_AGE_MS) return { response };
  const validators = {
    url: response.url,
    etag,
    modified,
    length: getContentLength(response),
    prefersHead,
    cheapChecks: 0,
  };
  return { response, validators };
}

function getContentLength({ headers }: CheckedUrl): string | undefined {
  return headers['content-encoding'] ? undefined : headers['content-length'];
}

function matchesValidators(known: Validators, response: CheckedUrl): boolean {
  const { etag, 'last-modified': modified } = response.headers;
  const length = getContentLength(response);
  const isSameLength = !length || !known.length || length === known.length;
  return response.url === known.url && etag === known.etag && modified === known.modified && isSameLength;
}

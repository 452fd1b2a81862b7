import { formatMessage } from '../../protocol/catalog/index.ts';
import type { Verdict } from '../../protocol/messages/internal/verifier.ts';
import type { Page } from '../common/document/parser.ts';
import type { QueryMatcher } from '../common/matching/query-matcher.ts';
import { detectSpam } from '../common/spam/detector.ts';
import { getOrigin } from '../common/url/urls.ts';
import { isSoft404 } from './soft-404.ts';
import { createDroppedVerdict, createUnverifiedVerdict } from './verdicts.ts';

export interface LivePage extends Page {
  /** The final URL, after the redirects from `requestedUrl`. */
  url: string;
  requestedUrl: string;
  isTruncated: boolean;
}

/** A page with a client-side redirect and at most this much text has no content of its own. */
const MAX_REDIRECT_STUB_LENGTH = 400;
const MAX_APP_SHELL_LENGTH = 400;
const LOGIN_WALL_URL = /\b(?:log-?in|sign[-_]?in|sso|consent|captcha)\b/i;
const BROWSER_REQUIRED_TEXT =
  /(?:enable|turn on|requires?|without) (?:JavaScript|cookies)|checking your browser|verify (?:that )?you are (?:a )?human|^loading\W*$|자바스크립트를? (?:활성화|허용|사용)/i;

/**
 * Classifies a fetched page. `redirect` means that the target of its client-side redirect must be classified instead.
 */
export function classifyPage(page: LivePage, matcher: QueryMatcher): Verdict | 'redirect' {
  const { url, document } = page;
  const spam = detectSpam({ ...page, queryWords: matcher.words });
  if (spam) return createDroppedVerdict(formatMessage('verify.spam', { rule: spam.rule, evidence: spam.reason }));
  if (page.redirect && document.text.length <= MAX_REDIRECT_STUB_LENGTH) return 'redirect';
  if (isSoft404(document)) return createDroppedVerdict(formatMessage('verify.soft404'));

  const result = matcher.matchDocument(url, document);
  if ('summary' in result) return { state: 'live', url, title: document.title, ...result.summary };
  const { mismatch } = result;
  if (isHomePage(url) && !isHomePage(page.requestedUrl))
    return createDroppedVerdict(formatMessage('verify.soft404Redirect'));
  if (LOGIN_WALL_URL.test(url) && !LOGIN_WALL_URL.test(page.requestedUrl))
    return createUnverifiedVerdict(formatMessage('verify.signInPage'));
  if (mismatch.isMissingTerm && page.isTruncated) return createUnverifiedVerdict(formatMessage('verify.tooLarge'));
  if (mismatch.isMissingTerm && isAppShell(document.text))
    return createUnverifiedVerdict(formatMessage('verify.requiresBrowser'));
  return createDroppedVerdict(formatMessage('verify.mismatch', { mismatch: mismatch.text }));
}

function isHomePage(url: string): boolean {
  return url.length === getOrigin(url).length + 1;
}

function isAppShell(text: string): boolean {
  return text.length <= MAX_APP_SHELL_LENGTH && (text.trim() === '' || BROWSER_REQUIRED_TEXT.test(text.trim()));
}

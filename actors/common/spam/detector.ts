import { formatMessage } from '../../../protocol/catalog/index.ts';
import { sumBy } from '../arrays.ts';
import type { Page } from '../document/parser.ts';
import { getUrlDomain } from '../url/domains.ts';
import { getOrigin } from '../url/urls.ts';
import { computeWordStatistics, countSpamWords, sampleText } from './word-statistics.ts';

interface SpamRule {
  name: string;
  /** Returns the reason if `page` violates the rule. Each implementation starts with a cheap precheck. */
  detect(page: SpamPage): string | undefined;
}

/** Legitimate tables, indexes and lists also repeat words, but in shorter lines. */
const MIN_STUFFED_LINE_LENGTH = 200;
const MAX_SCAN_LENGTH = 50_000;
const STUFFING_THRESHOLDS = {
  minSampleMatches: 3,
  minRepeats: 25,
  minSpamFraction: 0.12,
  maxDistinctFraction: 0.3,
  minQueryWordFraction: 0.22,
};

/** Generated pages are repetitive too, so the repeated words must be spam words or query words. */
function detectKeywordStuffing({ document: { text }, queryWords = [] }: SpamPage): string | undefined {
  const isDense = (sample: string): boolean =>
    countSpamWords(sample) >= STUFFING_THRESHOLDS.minSampleMatches ||
    queryWords.some((word) => sample.toLowerCase().split(word).length > STUFFING_THRESHOLDS.minSampleMatches);
  if (text.length < MIN_STUFFED_LINE_LENGTH || !sampleText(text).some(isDense)) return undefined;
  for (const line of text.slice(0, MAX_SCAN_LENGTH).split('\n')) {
    if (line.length < MIN_STUFFED_LINE_LENGTH) continue;
    const { wordCount, counts, sentenceCount } = computeWordStatistics(line);
    const spamWordCount = countSpamWords(line);
    if (
      spamWordCount >= Math.max(STUFFING_THRESHOLDS.minRepeats, wordCount * STUFFING_THRESHOLDS.minSpamFraction) &&
      counts.size <= wordCount * STUFFING_THRESHOLDS.maxDistinctFraction
    ) {
      return formatMessage('spam.salesWords', { count: spamWordCount, wordCount });
    }
    const minRepeatCount = Math.max(
      STUFFING_THRESHOLDS.minRepeats,
      wordCount * STUFFING_THRESHOLDS.minQueryWordFraction,
      2 * sentenceCount,
    );
    const word = queryWords.find((queryWord) => (counts.get(queryWord) ?? 0) >= minRepeatCount);
    if (word) return `"${word}" is ${counts.get(word)} of the ${wordCount} words of one paragraph`;
  }
  return undefined;
}

const HIDDEN_THRESHOLDS = {
  minLength: 60,
  minSpamWords: 5,
  minSpamFraction: 0.15,
  minRepeats: 10,
  minTopWordFraction: 0.2,
  minListWords: 30,
  maxFunctionWordFraction: 0.03,
};

/** Tabs and dialogs hide sentences and short labels, whereas spam hides keyword lists. */
function detectHiddenText({ hiddenText = '', queryWords = [] }: SpamPage): string | undefined {
  if (hiddenText.length < HIDDEN_THRESHOLDS.minLength) return undefined;
  for (const line of hiddenText.slice(0, MAX_SCAN_LENGTH).split('\n')) {
    if (line.length < HIDDEN_THRESHOLDS.minLength) continue;
    const { wordCount, counts, topWord, functionWordCount, sentenceCount } = computeWordStatistics(line);
    const spamWordCount = countSpamWords(line);
    if (spamWordCount >= Math.max(HIDDEN_THRESHOLDS.minSpamWords, wordCount * HIDDEN_THRESHOLDS.minSpamFraction))
      return `it hides ${spamWordCount} sales words from readers`;
    // Pages also hide data for their scripts, which is full of punctuation.
    if (/[{}<>=_]/.test(line)) continue;
    const [word, count] = topWord;
    if (
      count >=
      Math.max(HIDDEN_THRESHOLDS.minRepeats, wordCount * HIDDEN_THRESHOLDS.minTopWordFraction, 2 * sentenceCount)
    ) {
      return formatMessage('spam.hiddenWord', { word, count });
    }
    const isList =
      wordCount >= HIDDEN_THRESHOLDS.minListWords &&
      sentenceCount === 0 &&
      functionWordCount <= wordCount * HIDDEN_THRESHOLDS.maxFunctionWordFraction;
    const repeatedWord =
      isList && queryWords.find((queryWord) => (counts.get(queryWord) ?? 0) >= HIDDEN_THRESHOLDS.minSpamWords);
    if (repeatedWord) return formatMessage('spam.hiddenKeywords', { word: repeatedWord });
  }
  return undefined;
}

const DOORWAY_THRESHOLDS = { maxDelaySeconds: 3, leadLength: 300, minSpamWords: 2 };
const MOVED = /\b(?:moved|redirect\w*|new (?:address|home|location|site|website))\b|이전|옮겼|이동/i;

/**
 * Detects text on a page that redirects at once to another domain. A legitimate move says so, or has a canonical URL on
 * the target domain.
 */
function detectDoorwayRedirect({ url, redirect, canonical, document: { title, text } }: SpamPage): string | undefined {
  if (!redirect || redirect.seconds > DOORWAY_THRESHOLDS.maxDelaySeconds) return undefined;
  const target = getUrlDomain(redirect.url);
  if (target === getUrlDomain(url) || (canonical && getUrlDomain(canonical) === target)) return undefined;
  const leadText = `${title}\n${text.slice(0, DOORWAY_THRESHOLDS.leadLength)}`;
  // A script may redirect only some visitors, such as mobile ones, so it counts only together with spam words.
  const isDoorway = redirect.by === 'meta' && text.length >= DOORWAY_THRESHOLDS.leadLength && !MOVED.test(leadText);
  return isDoorway || countSpamWords(leadText) >= DOORWAY_THRESHOLDS.minSpamWords
    ? formatMessage('spam.redirectTarget', { url: target })
    : undefined;
}

const FARM_THRESHOLDS = {
  minSiteCount: 30,
  sampleCount: 4,
  minAnchorFraction: 0.5,
  minSpamFraction: 0.3,
  maxDistinctFraction: 0.15,
};

/** Directories and blogrolls also link to many sites, but their anchors are names rather than keywords. */
function detectLinkFarm({ url, document: { links, text, aside = '' }, queryWords }: SpamPage): string | undefined {
  if (links.length < FARM_THRESHOLDS.minSiteCount) return undefined;
  const origin = getOrigin(url);
  let externalCount = 0;
  for (let sample = 1; sample <= FARM_THRESHOLDS.sampleCount; sample++) {
    if (getOrigin(links[Math.floor((links.length * sample) / (FARM_THRESHOLDS.sampleCount + 1))][0]) !== origin)
      externalCount++;
  }
  if (externalCount <= FARM_THRESHOLDS.sampleCount / 2) return undefined;
  const externalLinks = links.filter(([target, anchor]) => anchor !== '' && !target.startsWith(`${origin}/`));
  const siteCount = new Set(externalLinks.map(([target]) => getOrigin(target))).size;
  const anchors = externalLinks.map(([, anchor]) => anchor);
  if (
    siteCount < FARM_THRESHOLDS.minSiteCount ||
    sumBy(anchors, ({ length }) => length) < (text.length + aside.length) * FARM_THRESHOLDS.minAnchorFraction
  )
    return undefined;
  const hasSpamAnchors = anchors.filter(countSpamWords).length >= anchors.length * FARM_THRESHOLDS.minSpamFraction;
  const anchorTemplates = new Set(anchors.map((anchor) => anchor.replace(/\d+/g, '')));
  const isTemplated =
    queryWords !== undefined && anchorTemplates.size <= anchors.length * FARM_THRESHOLDS.maxDistinctFraction;
  return hasSpamAnchors || isTemplated ? formatMessage('spam.keywordLinks', { siteCount }) : undefined;
}

const MAX_PARKED_LENGTH = 1500;
const ABOUT_DOMAINS = /domain|도메인|for sale|parked/i;
const PARKED =
  /(?<!["“'‘])\b(?:(?:this|the) domain(?: name)?(?: \S+\.\w+)? (?:is|may be|might be) (?:now )?(?:for sale|parked|available for (?:sale|purchase))|(?:buy|purchase) this domain|this domain(?: name)? has expired|this (?:web ?)?page is parked)|^[\w-]+\.[a-z.]{2,12} (?:is|may be) for sale|이 도메인[은을] (?:현재 )?(?:판매|매매|구매하|파킹)/im;

function detectParkedDomain({ document: { title, text } }: SpamPage): string | undefined {
  if (text.length > MAX_PARKED_LENGTH || !(ABOUT_DOMAINS.test(text) || ABOUT_DOMAINS.test(title))) return undefined;
  const phrase = PARKED.exec(`${title}\n${text}`)?.[0];
  return phrase && formatMessage('spam.parkingPhrase', { phrase });
}

/** To add a rule, add its function here and its examples to the tests. */
export const SPAM_RULES: SpamRule[] = [
  { name: formatMessage('spam.hiddenText'), detect: detectHiddenText },
  { name: formatMessage('spam.doorwayRedirect'), detect: detectDoorwayRedirect },
  { name: formatMessage('spam.linkFarm'), detect: detectLinkFarm },
  { name: formatMessage('spam.keywordStuffing'), detect: detectKeywordStuffing },
  { name: formatMessage('spam.parkedDomain'), detect: detectParkedDomain },
];

export interface SpamPage extends Pick<Page, 'document' | 'hiddenText' | 'redirect' | 'canonical'> {
  url: string;
  /** The lower-case query words. Set only when the page is checked as a search result. */
  queryWords?: string[];
}

export interface SpamVerdict {
  rule: string;
  /** A sentence fragment, without an initial capital or a full stop. */
  reason: string;
}

/** The first rule that `page` violates. It runs for every crawled page, so the rules must reject most pages cheaply. */
export function detectSpam(page: SpamPage): SpamVerdict | undefined {
  for (const { name, detect } of SPAM_RULES) {
    const reason = detect(page);
    if (reason) return { rule: name, reason };
  }
  return undefined;
}

// Index-time ranking signals: those that do not depend on the query. Query-time ones are in ../search/ranking-signals.ts.
//
// To add a signal:
// - Text that describes the page: add a `TextSignal` in `getTextSignals`. It raises the field boost of its terms.
// - A query-independent quality score: add it to `computeStaticPrior`, which multiplies the page's term frequencies.
// Both are part of the skip entries' score bounds, and apply to a page when it is next indexed.
import { getSearchableUrl } from '../../common/analysis/filter-terms.ts';
import type { Document } from '../../common/document/document.ts';

// A name's weight is divided among its words: the title "JSON" is a stronger signal than one that lists it among ten.
const TITLE_NAME_WEIGHT = 4;
const FIRST_HEADING_WEIGHT = 6;
const URL_NAME_WEIGHT = 8;
const ANCHOR_WEIGHT = 10;
/** The weight of each word in the rest of the URL, and the maximum weight of a word in a later heading. */
const URL_WORD_WEIGHT = 1;
const HEADING_WORD_WEIGHT = 1;
/** If the later headings have more words than this, the weight of each decreases. */
const FULL_WEIGHT_HEADING_WORDS = 30;
const MAX_ANCHORS = 16;

/** The increase of the prior for each doubling of the number of linking pages, or of linking domains. */
const PRIOR_PER_PAGE_DOUBLING = 0.08;
const PRIOR_PER_DOMAIN_DOUBLING = 0.2;
const MAX_PRIOR = 4;

const PATH_SUFFIX_PATTERN = /(?:\/(?:index|default|home))?(?:\.[a-z]{2,5})?\/?$/i;

/** Text that describes a page. It raises the field boost of terms that the page has, and adds no matches. */
export interface TextSignal {
  text: string;
  /** The weight of each word, if `text` has `wordCount` words. */
  getTermWeight(wordCount: number): number;
}

const createNameSignal = (text: string, weight: number): TextSignal => ({
  text,
  getTermWeight: (wordCount) => weight / wordCount,
});

export function getTextSignals({ hostname, pathname }: URL, { title, headings = [], inbound }: Document): TextSignal[] {
  const urlText = getSearchableUrl(hostname + pathname.replace(PATH_SUFFIX_PATTERN, ''));
  const lastSlash = urlText.lastIndexOf('/');
  const signals = [
    createNameSignal(title, TITLE_NAME_WEIGHT),
    createNameSignal(urlText.slice(lastSlash + 1), URL_NAME_WEIGHT),
    { text: urlText.slice(0, lastSlash + 1), getTermWeight: () => URL_WORD_WEIGHT },
  ];
  if (headings.length > 0) {
    signals.push(createNameSignal(headings[0], FIRST_HEADING_WEIGHT), {
      text: headings.slice(1).join('\n'),
      getTermWeight: (wordCount) => HEADING_WORD_WEIGHT * Math.min(1, Math.sqrt(FULL_WEIGHT_HEADING_WORDS / wordCount)),
    });
  }
  const anchors = inbound?.anchors.slice(0, MAX_ANCHORS) ?? [];
  for (const anchor of anchors) signals.push(createNameSignal(anchor, ANCHOR_WEIGHT / Math.sqrt(anchors.length)));
  return signals;
}

/** The page's query-independent score multiplier, from 1 to `MAX_PRIOR`. It grows with the inlink counts. */
export function computeStaticPrior({ inbound }: Document): number {
  if (!inbound) return 1;
  const gain =
    PRIOR_PER_PAGE_DOUBLING * Math.log2(1 + inbound.pages) + PRIOR_PER_DOMAIN_DOUBLING * Math.log2(1 + inbound.domains);
  return Math.min(1 + gain, MAX_PRIOR);
}

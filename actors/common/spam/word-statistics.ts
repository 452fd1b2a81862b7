/** Words that are typical of commercial spam. Legitimate pages have them too, so only their density counts. */
const ENGLISH_SPAM_WORDS =
  'buy cheap cheapest discount discounts deals bargain coupon coupons bonus jackpot casino casinos poker slots betting ' +
  'viagra cialis pills pharmacy payday loan loans porn xxx escort replica backlinks';
const KOREAN_SPAM_WORDS = '최저가 할인 특가 대출 카지노 바카라 토토 먹튀 슬롯 비아그라 출장안마 꽁머니';
const SPAM_WORD = new RegExp(
  `\\b(?:${ENGLISH_SPAM_WORDS.replaceAll(' ', '|')})\\b|${KOREAN_SPAM_WORDS.replaceAll(' ', '|')}`,
  'gi',
);

const FUNCTION_WORDS = new Set(
  'the and for with that this are was you not from of to in is it on as at by or an be'.split(' '),
);
/** An identifier such as `rcu_node` is one word, so that code does not seem to repeat its prefix. */
const WORD = /\p{L}[\p{L}\p{N}_/-]*/gu;
const SENTENCE_END = /[.?。](?:\s|$)/g;

export function countSpamWords(text: string): number {
  return text.match(SPAM_WORD)?.length ?? 0;
}

export interface WordStatistics {
  wordCount: number;
  /** The frequency of each content word. */
  counts: Map<string, number>;
  /** The most frequent content word, and its frequency. */
  topWord: [string, number];
  functionWordCount: number;
  sentenceCount: number;
}

export function computeWordStatistics(text: string): WordStatistics {
  const words = text.toLowerCase().match(WORD) ?? [];
  const counts = new Map<string, number>();
  let topWord: WordStatistics['topWord'] = ['', 0];
  let functionWordCount = 0;
  for (const word of words) {
    if (FUNCTION_WORDS.has(word)) functionWordCount++;
    else if (word.length > 1) {
      const count = (counts.get(word) ?? 0) + 1;
      counts.set(word, count);
      if (count > topWord[1]) topWord = [word, count];
    }
  }
  return {
    wordCount: words.length,
    counts,
    topWord,
    functionWordCount,
    sentenceCount: text.match(SENTENCE_END)?.length ?? 0,
  };
}

const SAMPLE_LENGTH = 120;

/** Samples from the middle and the end of `text`, as a precheck before counting all its words. */
export function sampleText(text: string): string[] {
  const middle = text.length >> 1;
  return [text.slice(middle, middle + SAMPLE_LENGTH), text.slice(-SAMPLE_LENGTH)];
}

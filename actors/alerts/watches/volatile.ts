/** Decides whether a value is volatile, on evidence: it differs between two fetches, or it tracks the fetch time. */

const [SECOND, MINUTE, HOUR, DAY] = [1000, 60_000, 3_600_000, 86_400_000];
/** How far a page's clock may be from the fetch time, beyond the minute that it shows. */
const CLOCK_TOLERANCE_MS = 30 * SECOND;
/** From UTC-12 to UTC+14, in half hours. */
const UTC_OFFSETS_MS = Array.from({ length: 53 }, (_, index) => (index / 2 - 12) * HOUR);

const MONTHS = 'jan feb mar apr may jun jul aug sep oct nov dec'.split(' ');
const MONTH = String.raw`(?:${MONTHS.join('|')})[a-z]{0,6}\.?`;
const DATE = String.raw`(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? )?(?:\d{1,4}[-/.] ?\d\d?[-/.] ?\d{1,4}|(?:\d\d?(?:st|nd|rd|th)? ${MONTH}|${MONTH} \d\d?(?:st|nd|rd|th)?)(?:,? \d{4})?|(?:\d{4}년 ?)?\d\d?월 ?\d\d?일)(?:\.? ?\([월화수목금토일]\)| [월화수목금토일]요일)?(?=T\d|\W|$)`;
const TIME = String.raw`T?(?:오[전후] ?)?\d\d?(?::\d\d(?::\d\d(?:[.,]\d{1,9})?)?Z?(?: ?[ap]\.?m\b)?|시 ?\d\d?분(?: ?\d\d?초)?)(?![\w:])`;
const AGE = String.raw`(?:(?:about|over|almost|약) )?(?:(?:\d{1,4} ?|an? )[a-z]{1,7} ago\b|\d{1,4} ?[가-힣]{1,2} ?전)|(?:just now|today|yesterday)\b|방금(?: 전)?|오늘|어제`;
const TOKEN = new RegExp(String.raw`${DATE}|${TIME}|${AGE}|[\w+/-]+(?:[.,:]\d+)*=*|\p{L}+|\S`, 'giu');
const [IS_DATE, IS_TIME, IS_AGE] = [DATE, TIME, AGE].map((pattern) => new RegExp(`^(?:${pattern})$`, 'iu'));

const AGE_UNITS: [RegExp, number][] = [
  [/[\d ]s(?:ec[a-z]*)? |초/i, SECOND],
  [/[\d ]m(?:in[a-z]*)? |분|just now|방금/i, MINUTE],
  [/[\d ]h(?:ours?|rs?)? |시간/i, HOUR],
  [/[\d ]w(?:eeks?)? |주/i, 7 * DAY],
  [/[\d ]d(?:ays?)? |일|today|yesterday|오늘|어제/i, DAY],
  [/[\d ]mo(?:nths?)? |개월|달/i, 30 * DAY],
  [/[\d ]y(?:ears?|rs?)? |년/i, 365 * DAY],
];

/** When the old and the new text were fetched. */
export type FetchTimes = [before: number, after: number];

/** Splits a line into values. A date, a time of day and an age such as "5 minutes ago" are one token each. */
export const tokenize = (line: string): string[] => line.match(TOKEN) ?? [];

/** Whether `before` and `after` differ only in volatile values. `refetched` is `after` in a second fetch. */
export function differsOnlyInVolatile(
  before: string[],
  after: string[],
  refetched: string[],
  times: FetchTimes,
): boolean {
  const isEqual = (old: string, next: string): boolean => old === next || tracksFetchTime(old, next, times);
  if (after.length === refetched.length) {
    if (before.length !== after.length) return false;
    return after.every((token, index) => token !== refetched[index] || isEqual(before[index], token));
  }
  // The volatile part varies in length, so only what the two fetches share at each end is compared.
  const hasStableStart = (old: string[], next: string[], second: string[]): boolean => {
    const length = next.findIndex((token, index) => token !== second[index]);
    return next.slice(0, length < 0 ? undefined : length).every((token, index) => isEqual(old[index] ?? '', token));
  };
  return (
    hasStableStart(before, after, refetched) &&
    hasStableStart(before.toReversed(), after.toReversed(), refetched.toReversed())
  );
}

/** Both tokens show their own fetch time in one time zone, or are the growing age of one instant. */
function tracksFetchTime(old: string, next: string, [before, after]: FetchTimes): boolean {
  const areBoth = (pattern: RegExp): boolean => pattern.test(old) && pattern.test(next);
  if (areBoth(IS_AGE)) {
    const [[oldMin, oldMax], [nextMin, nextMax]] = [parseAge(old), parseAge(next)];
    return nextMax > oldMax && nextMin <= oldMax + (after - before) && nextMax >= oldMin + (after - before);
  }
  const shows = (areBoth(IS_TIME) && showsTime) || (areBoth(IS_DATE) && showsDate);
  return shows && UTC_OFFSETS_MS.some((offset) => shows(old, before + offset) && shows(next, after + offset));
}

const parseNumbers = (token: string): number[] => (token.match(/\d+/g) ?? []).map(Number);

/** The range of milliseconds that an age can stand for, whether the page rounds or truncates. NaN for an unknown unit. */
function parseAge(token: string): [min: number, max: number] {
  const unitMs = AGE_UNITS.find(([pattern]) => pattern.test(token))?.[1] ?? Number.NaN;
  const count = parseNumbers(token)[0] ?? (/just now|today|방금|오늘/i.test(token) ? 0 : 1);
  return [(count - 0.5) * unitMs, (count + 1) * unitMs];
}

function showsTime(token: string, localTime: number): boolean {
  const [hour, minute] = parseNumbers(token);
  const hourOfDay = /[ap]\.?m|오[전후]/i.test(token) ? (hour % 12) + (/p|오후/i.test(token) ? 12 : 0) : hour;
  const lagMs = (localTime + CLOCK_TOLERANCE_MS - hourOfDay * HOUR - minute * MINUTE) % DAY;
  return lagMs < MINUTE + 2 * CLOCK_TOLERANCE_MS;
}

/** The order of day, month and year varies by locale, so the numbers are compared as a multiset. */
function showsDate(token: string, localTime: number): boolean {
  const date = new Date(localTime);
  const namedMonth = MONTHS.findIndex((name) => token.toLowerCase().includes(name)) + 1;
  const shown = [...parseNumbers(token), ...(namedMonth ? [namedMonth] : [])].map((number) => number % 100);
  const expected = [date.getUTCDate(), date.getUTCMonth() + 1, date.getUTCFullYear() % 100].slice(0, shown.length);
  return shown.sort().join() === expected.sort().join();
}

import parseRobots from 'robots-parser';
import { sumBy } from '../arrays.ts';
import { WildcardPattern } from '../url/patterns.ts';

export interface RobotsRule {
  /** Normalised by `normalisePatternEscapes`. */
  pattern: string;
  isAllowed: boolean;
}

/** Whether a path and query, normalised by `normaliseUrlEscapes`, may be fetched. */
export type PathMatcher = (path: string) => boolean;

/**
 * The worst case of robots-parser is the URL's length times the steps: one per rule, or per character of a wildcard
 * rule.
 */
const MAX_LIBRARY_STEPS = 100_000;
/** The work limit of one check. Only a file crafted for the URL reaches it, and the URL is then disallowed. */
const MAX_SEARCHED_CHARACTERS = 400_000;
const ANY_ORIGIN = 'http://robots.invalid';

/** The longest matching rule wins, and Allow wins a tie. */
export function createPathMatcher(rules: RobotsRule[]): PathMatcher {
  if (rules.length === 0) return () => true;
  const steps = sumBy(rules, ({ pattern }) => (pattern.includes('*') ? pattern.length : 1));
  let libraryMatcher: PathMatcher | undefined;
  let ngramMatcher: PathMatcher | undefined;
  return (path) => {
    if (steps * (path.length + ANY_ORIGIN.length) > MAX_LIBRARY_STEPS) ngramMatcher ??= createNgramMatcher(rules);
    else libraryMatcher ??= createLibraryMatcher(rules);
    return ((ngramMatcher ?? libraryMatcher) as PathMatcher)(path);
  };
}

export function createLibraryMatcher(rules: RobotsRule[]): PathMatcher {
  const lines = rules.map(({ pattern, isAllowed }) => `${isAllowed ? 'Allow' : 'Disallow'}: ${pattern}`);
  const robots = parseRobots(`${ANY_ORIGIN}/robots.txt`, `User-agent: *\n${lines.join('\n')}`);
  return (path) => robots.isAllowed(ANY_ORIGIN + path) === true;
}

/** The set of the current path's n-grams, for n from 1 to 3: an n-gram is present if its slot holds `currentStamp`. */
const ngramStamps = new Int32Array(1 << 16);
let currentStamp = 0;

/**
 * The matcher for files that exceed `MAX_LIBRARY_STEPS`. A rule is evaluated only if the path contains all its n-grams.
 */
export function createNgramMatcher(rules: RobotsRule[]): PathMatcher {
  const sorted = [...new Map(rules.map((rule) => [`${rule.isAllowed}${rule.pattern}`, rule])).values()]
    .sort((a, b) => b.pattern.length - a.pattern.length || Number(b.isAllowed) - Number(a.isAllowed))
    .map(({ pattern, isAllowed }) => ({ pattern: new WildcardPattern(pattern), isAllowed }));
  // Each rule's slots are contiguous and end at its entry in `ends`, so that a check reads memory sequentially.
  const lists = sorted.map(({ pattern }) => [
    ...new Set(pattern.parts.flatMap((part) => hashNgrams(part, Math.min(3, part.length)))),
  ]);
  const slots = Uint16Array.from(lists.flat());
  let total = 0;
  const ends = Int32Array.from(lists, ({ length }) => {
    total += length;
    return total;
  });
  return (path) => {
    currentStamp = (currentStamp + 1) | 0;
    for (const width of [1, 2, 3]) for (const slot of hashNgrams(path, width)) ngramStamps[slot] = currentStamp;
    let searched = 0;
    for (let index = 0, offset = 0; index < ends.length; offset = ends[index++]) {
      while (offset < ends[index] && ngramStamps[slots[offset]] === currentStamp) offset++;
      if (offset < ends[index]) continue;
      const { pattern, isAllowed } = sorted[index];
      if (pattern.matches(path)) return isAllowed;
      if (pattern.parts.length > 1) searched += path.length + PART_COST * Math.min(pattern.parts.length, path.length);
      if (searched > MAX_SEARCHED_CHARACTERS) return false;
    }
    return true;
  };
}

/** The fixed cost of one `indexOf` call, in characters searched. */
const PART_COST = 4;

function hashNgrams(text: string, width: number): number[] {
  const slots: number[] = [];
  for (let start = 0; width > 0 && start + width <= text.length; start++) {
    let code = 0;
    for (let offset = start; offset < start + width; offset++) code = (code << 8) | text.charCodeAt(offset);
    slots.push(Math.imul(code, 0x9e3779b1) >>> 16);
  }
  return slots;
}

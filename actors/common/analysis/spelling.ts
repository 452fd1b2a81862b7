import type { WordCounts } from '../../../protocol/messages/internal/shard.ts';
import { createPrefixRange, type TermRange } from './terms.ts';

// A Hangul syllable is numbered by its initial consonant, then its vowel, then its final consonant if it has one.
const FIRST_SYLLABLE = 0xac00;
const INITIALS = 'ㄱㄲㄴㄷㄸㄹㅁㅂㅃㅅㅆㅇㅈㅉㅊㅋㅌㅍㅎ';
const FINALS = ' ㄱㄲㄳㄴㄵㄶㄷㄹㄺㄻㄼㄽㄾㄿㅀㅁㅂㅄㅅㅆㅇㅈㅊㅋㅌㅍㅎ';
const FIRST_VOWEL = 0x314f;
const VOWEL_COUNT = 21;
const SYLLABLES_PER_VOWEL = FINALS.length;
const SYLLABLES_PER_INITIAL = VOWEL_COUNT * SYLLABLES_PER_VOWEL;
/** NFKC turns a consonant that is typed alone into one of these. */
const FIRST_INITIAL_JAMO = 0x1100;
const ALPHABET = [...'abcdefghijklmnopqrstuvwxyz'];

const MIN_LENGTH_FOR_ONE_EDIT = 4;
const MIN_LENGTH_FOR_TWO_EDITS = 8;

const getSyllable = (syllableIndex: number): string => String.fromCharCode(FIRST_SYLLABLE + syllableIndex);

/** The index of `character` among the Hangul syllables, or undefined if it is not one. */
function getSyllableIndex(character: string): number | undefined {
  const syllableIndex = character.charCodeAt(0) - FIRST_SYLLABLE;
  return syllableIndex >= 0 && syllableIndex < INITIALS.length * SYLLABLES_PER_INITIAL ? syllableIndex : undefined;
}

function createSyllableRange(before: string, first: number, count: number): TermRange {
  return { from: before + getSyllable(first), to: before + getSyllable(first + count) };
}

/**
 * The term ranges that complete a folded `prefix`. Its last syllable may be incomplete: 검ㅅ, 검새 and 검색 all complete to
 * 검색.
 */
export function getCompletionRanges(prefix: string): TermRange[] {
  const before = prefix.slice(0, -1);
  const initial = prefix.charCodeAt(before.length) - FIRST_INITIAL_JAMO;
  if (initial >= 0 && initial < INITIALS.length)
    return [createSyllableRange(before, initial * SYLLABLES_PER_INITIAL, SYLLABLES_PER_INITIAL)];
  const last = getSyllableIndex(prefix.slice(-1));
  if (last === undefined) return [createPrefixRange(prefix)];
  const final = last % SYLLABLES_PER_VOWEL;
  if (final === 0) return [createSyllableRange(before, last, SYLLABLES_PER_VOWEL)];
  // The final consonant may instead be the initial of the next syllable.
  const next = INITIALS.indexOf(FINALS[final]);
  const nextSyllableRanges =
    next < 0
      ? []
      : [createSyllableRange(before + getSyllable(last - final), next * SYLLABLES_PER_INITIAL, SYLLABLES_PER_INITIAL)];
  return [createPrefixRange(prefix), ...nextSyllableRanges];
}

/** Decomposes Hangul into jamo, with one code for a consonant whether it is initial or final. */
export function toKeystrokes(word: string): string {
  let keystrokes = '';
  for (let offset = 0; offset < word.length; offset++) {
    const syllableIndex = getSyllableIndex(word[offset]);
    if (syllableIndex === undefined) keystrokes += word[offset];
    else {
      keystrokes += INITIALS[Math.floor(syllableIndex / SYLLABLES_PER_INITIAL)];
      keystrokes += String.fromCharCode(FIRST_VOWEL + (Math.floor(syllableIndex / SYLLABLES_PER_VOWEL) % VOWEL_COUNT));
      if (syllableIndex % SYLLABLES_PER_VOWEL > 0) keystrokes += FINALS[syllableIndex % SYLLABLES_PER_VOWEL];
    }
  }
  return keystrokes;
}

export function getMaxEditDistance(keystrokes: string): number {
  if (keystrokes.length < MIN_LENGTH_FOR_ONE_EDIT) return 0;
  return keystrokes.length < MIN_LENGTH_FOR_TWO_EDITS ? 1 : 2;
}

/**
 * Candidate corrections of `word`: the range of terms with the same initial, and the words with an edit at the start.
 */
export function getCorrectionCandidates(word: string): { range: TermRange; words: string[] } {
  const rest = word.slice(1);
  const first = getSyllableIndex(word);
  if (first === undefined) {
    const words = ALPHABET.flatMap((letter) => [letter + rest, letter + word]);
    return { range: createPrefixRange(word[0]), words: [...words, rest, rest.slice(0, 1) + word[0] + rest.slice(1)] };
  }
  const offsetInInitial = first % SYLLABLES_PER_INITIAL;
  const words = [...INITIALS].map(
    (_, initial) => getSyllable(initial * SYLLABLES_PER_INITIAL + offsetInInitial) + rest,
  );
  return { range: createSyllableRange('', first - offsetInInitial, SYLLABLES_PER_INITIAL), words };
}

/** The Damerau-Levenshtein distance between `a` and `b`. A result above `maxDistance` is not exact. */
export function computeEditDistance(a: string, b: string, maxDistance: number): number {
  if (Math.abs(a.length - b.length) > maxDistance) return maxDistance + 1;
  let commonLength = 0;
  while (commonLength < a.length && a[commonLength] === b[commonLength]) commonLength++;
  if (commonLength === a.length || commonLength === b.length) return Math.abs(a.length - b.length);
  if (maxDistance === 0) return 1;
  const getSuffixDistance = (skipA: number, skipB: number): number =>
    computeEditDistance(a.slice(commonLength + skipA), b.slice(commonLength + skipB), maxDistance - 1);
  const isSwap = a[commonLength] === b[commonLength + 1] && a[commonLength + 1] === b[commonLength];
  return (
    1 +
    Math.min(
      getSuffixDistance(1, 1),
      getSuffixDistance(1, 0),
      getSuffixDistance(0, 1),
      isSwap ? getSuffixDistance(2, 2) : maxDistance,
    )
  );
}

/** Sums the counts of equal words, and sorts by descending count. */
export function sortByFrequency(counts: WordCounts): WordCounts {
  const sums = new Map<string, number>();
  for (const [word, count] of counts) sums.set(word, (sums.get(word) ?? 0) + count);
  return [...sums].sort((a, b) => b[1] - a[1] || (a[0] < b[0] ? -1 : 1));
}

/** Sorts `candidates` by edit distance from `word`, then by descending count. */
export function sortByEditDistance(word: string, candidates: WordCounts): WordCounts {
  const keystrokes = toKeystrokes(word);
  const getDistance = (other: string): number =>
    computeEditDistance(keystrokes, toKeystrokes(other), getMaxEditDistance(keystrokes));
  return sortByFrequency(candidates).sort((a, b) => getDistance(a[0]) - getDistance(b[0]));
}

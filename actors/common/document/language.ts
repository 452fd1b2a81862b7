// Language detection has two stages. `resolveLanguage` runs at parse time, and its result is stored with the document.
// `guessLanguage` runs at index time, only for a document that still has no language, such as an imported one.

const OVERRIDE_SAMPLE_LENGTH = 600;
/** One Hangul or kana syllable counts as this many Latin letters. */
const SYLLABLE_WEIGHT = 3;

/**
 * The primary subtag of the `declared` language. Mostly Korean or Japanese `text` overrides it, since templates declare
 * `en` by default.
 */
export function resolveLanguage(declared: string | undefined, text: string): string | undefined {
  const middle = Math.max(0, (text.length - OVERRIDE_SAMPLE_LENGTH) >> 1);
  const sample = text.slice(middle, middle + OVERRIDE_SAMPLE_LENGTH);
  let [hangul, kana, latin] = [0, 0, 0];
  for (let offset = 0; offset < sample.length; offset++) {
    const unit = sample.charCodeAt(offset);
    if (unit < 0x80) latin += Number((unit | 0x20) >= 0x61 && (unit | 0x20) <= 0x7a);
    else if ((unit >= 0xac00 && unit <= 0xd7a3) || (unit >= 0x1100 && unit <= 0x11ff)) hangul++;
    else if (unit >= 0x3041 && unit <= 0x30ff) kana++;
  }
  if (Math.max(hangul, kana) * SYLLABLE_WEIGHT > latin) return hangul >= kana ? 'ko' : 'ja';
  return /^\s*([a-z]{2,3})(?![a-z])/i.exec(declared ?? '')?.[1].toLowerCase();
}

const GUESS_SAMPLE_LENGTH = 2000;
const NON_LATIN = /[^\0-\u036f\u2000-\u2bff]/;
/** Technical pages contain many Latin identifiers, so another script needs only this fraction of the letters. */
const MIN_SCRIPT_FRACTION = 0.1;

/** Scripts that identify a language. Japanese and Korean also use Han, so Chinese is tested after them. */
const SCRIPTS: [language: string, letters: RegExp][] = [
  ['ko', /\p{sc=Hangul}+/gu],
  ['ja', /[\p{sc=Hiragana}\p{sc=Katakana}]+/gu],
  ['zh', /\p{sc=Han}+/gu],
  ['el', /\p{sc=Greek}+/gu],
  ['he', /\p{sc=Hebrew}+/gu],
  ['th', /\p{sc=Thai}+/gu],
];
/** Frequent English words that do not occur in related languages. */
const ENGLISH = /\b(?:the|and|with|that|this|from|which|are|you|have)\b/i;
/** Each of these also occurs in another language, so two different ones are required. */
const MOSTLY_ENGLISH = /\b(of|is|to|for)\b.{0,200}?\b(?!\1\b)(?:of|is|to|for)\b/is;

const countLetters = (text: string, letters: RegExp): number => text.length - text.replace(letters, '').length;

/** Detects the language from the script or from English function words. Undefined if neither identifies it. */
export function guessLanguage(title: string, text: string): string | undefined {
  const sample = `${title} ${text.slice(0, GUESS_SAMPLE_LENGTH)}`;
  if (NON_LATIN.test(sample)) {
    const minLetterCount = MIN_SCRIPT_FRACTION * countLetters(sample, /\p{L}+/gu);
    const found = SCRIPTS.find(([, letters]) => countLetters(sample, letters) > minLetterCount);
    if (found) return found[0];
    if (countLetters(sample, /\p{sc=Latin}+/gu) < minLetterCount / MIN_SCRIPT_FRACTION / 2) return undefined;
  }
  return ENGLISH.test(sample) || MOSTLY_ENGLISH.test(sample) ? 'en' : undefined;
}

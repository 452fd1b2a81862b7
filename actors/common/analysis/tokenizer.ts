import { ensureCapacity } from '../arrays.ts';
import { HASH_SEED, StringTable, updateHash } from './string-table.ts';

/** A longer word is truncated to this length. */
export const MAX_WORD_LENGTH = 128;

const UNKNOWN = 0;
const SEPARATOR = 1;
/** Han and kana are written without spaces, so each character is a word. */
const IDEOGRAPH = 2;
const LETTER = 3;
/** A combining mark, a soft hyphen or a joiner. It continues a word, but never starts one. */
const MARK = 4;

/** Matches a character of a script that is written without spaces: Han or kana. */
export const UNSPACED = /[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}]/u;

/** The character class of each UTF-16 code unit, computed lazily. Surrogates stay `UNKNOWN`. */
const CLASSES = new Uint8Array(0x10000);

function computeCharacterClass(character: string): number {
  if (/\p{M}|[\u00ad\u2060\uff9e\uff9f]|\u200c|\u200d/u.test(character)) return MARK;
  if (!/[\p{L}\p{N}]/u.test(character) || character === '\u02bc') return SEPARATOR;
  return UNSPACED.test(character) ? IDEOGRAPH : LETTER;
}

function classifyAndCache(text: string, offset: number): number {
  const unit = text.charCodeAt(offset);
  if (unit < 0xd800 || unit > 0xdfff) {
    CLASSES[unit] = computeCharacterClass(text[offset]);
    return CLASSES[unit];
  }
  // A low surrogate belongs to the same token as its high surrogate.
  if (unit >= 0xdc00) return offset > 0 && (text.codePointAt(offset - 1) ?? 0) > 0xffff ? MARK : SEPARATOR;
  return computeCharacterClass(String.fromCodePoint(text.codePointAt(offset) ?? 0));
}

const getCharacterClass = (text: string, offset: number): number =>
  offset < text.length ? CLASSES[text.charCodeAt(offset)] || classifyAndCache(text, offset) : SEPARATOR;

const isPlus = (unit: number): boolean => unit === 0x2b || unit === 0xff0b;
const isSharp = (unit: number): boolean => unit === 0x23 || unit === 0xff03 || unit === 0x266f;
const isApostrophe = (unit: number): boolean => unit === 0x27 || unit === 0x2019 || unit === 0x2bc;
const isHangul = (unit: number): boolean => unit >= 0xac00 && unit <= 0xd7a3;

/** The number of signs at `offset` that belong to the single letter before it, as in `C++` and `C#`. */
function countSuffixSigns(text: string, offset: number): number {
  if (!/[a-zａ-ｚ]/i.test(text[offset - 1])) return 0;
  if (isPlus(text.charCodeAt(offset))) return isPlus(text.charCodeAt(offset + 1)) ? 2 : 0;
  return /[a-z]/i.test(text[offset + 1] ?? '') ? 0 : 1;
}

function isPossessiveSuffix(text: string, offset: number): boolean {
  return (text.charCodeAt(offset + 1) | 0x20) === 0x73 && getCharacterClass(text, offset + 2) < LETTER;
}

/** The trailing run of letters and digits in `text`, if any. */
export function findLastWord(text: string): string | undefined {
  return /[\p{L}\p{N}\p{M}]+$/u.exec(text.slice(-MAX_WORD_LENGTH))?.[0];
}

/** Splits text into words and interns each distinct spelling, without allocating a string or an object per word. */
export class Tokenizer {
  /** The id, start offset and end offset of each word from the last `tokenize` call. */
  ids: Int32Array = new Int32Array(1024);
  starts: Int32Array = new Int32Array(1024);
  ends: Int32Array = new Int32Array(1024);
  readonly spellings = new StringTable();

  #bytes = Buffer.allocUnsafeSlow(0);
  #units = new Uint16Array(0);
  readonly #onNewWord: (word: string) => void;

  /** `onNewWord` is called once per distinct spelling, in id order. */
  constructor(onNewWord: (word: string) => void) {
    this.#onNewWord = onNewWord;
  }

  /** Returns the word count. */
  tokenize(text: string): number {
    const units = this.#loadCodeUnits(text);
    const { length } = text;
    const { spellings } = this;
    let count = 0;
    for (let offset = 0; offset < length;) {
      const start = offset;
      const kind = CLASSES[units[offset]] || classifyAndCache(text, offset);
      let hash = updateHash(HASH_SEED, units[offset++]);
      if (kind === SEPARATOR || kind === MARK) continue;
      const limit = Math.min(length, start + MAX_WORD_LENGTH);
      const minClass = kind === LETTER ? LETTER : MARK;
      let unit = 0;
      for (; offset < limit; offset++) {
        unit = units[offset];
        const next = CLASSES[unit];
        if (next < minClass && (next !== UNKNOWN || classifyAndCache(text, offset) < minClass)) break;
        hash = updateHash(hash, unit);
      }
      if (offset === start + 1 && (isPlus(unit) || isSharp(unit))) offset += countSuffixSigns(text, offset);
      if (count === this.ids.length) this.#growResults();
      const knownCount = spellings.size;
      this.ids[count] = spellings.intern(units, start, offset - start, hash);
      // A slice of `text` would retain the whole page for as long as the word is cached.
      if (spellings.size > knownCount) this.#onNewWord(spellings.getText(knownCount));
      this.starts[count] = start;
      // Unspaced Hangul contains many words, so the remainder becomes a new token instead of being dropped.
      if (offset === limit && !isHangul(unit)) while (getCharacterClass(text, offset) >= minClass) offset++;
      this.ends[count++] = offset;
      if (isApostrophe(unit) && isPossessiveSuffix(text, offset)) offset += 2;
    }
    return count;
  }

  #loadCodeUnits(text: string): Uint16Array {
    if (text.length > this.#units.length) {
      this.#bytes = Buffer.allocUnsafeSlow(Math.max(text.length, this.#units.length * 2) * 2);
      this.#units = new Uint16Array(this.#bytes.buffer);
    }
    this.#bytes.write(text, 'utf16le');
    return this.#units;
  }

  #growResults(): void {
    const length = this.ids.length + 1;
    this.ids = ensureCapacity(this.ids, length);
    this.starts = ensureCapacity(this.starts, length);
    this.ends = ensureCapacity(this.ends, length);
  }
}

import { MIB } from '../../../protocol/units.ts';
import { ensureCapacity } from '../arrays.ts';
import type { Task } from '../async/scheduler.ts';
import { type AnalysisConfig, DEFAULT_ANALYSIS } from './config.ts';
import { KoreanSplitter } from './korean.ts';
import type { StringTable } from './string-table.ts';
import { BIGRAM_PREFIX } from './terms.ts';
import { foldWord, stemWord } from './token-filters.ts';
import { Tokenizer, UNSPACED } from './tokenizer.ts';
import { Vocabulary } from './vocabulary.ts';

export const NO_TERM = -1;

/**
 * The token stream of one text, as term ids of the analyser's vocabulary. It is valid until the next `analyse` call.
 */
export interface Tokens {
  count: number;
  /** A token's index is its position. */
  terms: Int32Array;
  /** The id of the unstemmed word if it differs from the term, or else `NO_TERM`. */
  spellings: Int32Array;
  /** The start and end offset of each token in the text. */
  starts: Int32Array;
  ends: Int32Array;
  bigramCount: number;
  bigrams: Int32Array;
}

/** A word that yields other than one token, or yields bigrams. A part's `end` may exceed the word's length. */
interface Compound {
  parts: { term: number; spelling: number; start: number; end: number }[];
  bigrams: number[];
  isUnspaced: boolean;
}

// Layout of a cached compound: isUnspaced | part count | bigram count | parts (`PART_STRIDE` each) | bigrams.
const PART_COUNT_OFFSET = 1;
const BIGRAM_COUNT_OFFSET = 2;
const PARTS_OFFSET = 3;
const PART_STRIDE = 4;

const MAX_CACHE_BYTES = 32 * MIB;
/**
 * The estimated overhead of a word or term beyond its text: its hash slots, and its entries in arrays indexed by id.
 */
const ENTRY_BYTES = 72;
const INITIAL_CAPACITY = 1024;
const NON_LATIN = /[^\0-\u10ff]/;
const SCRIPT_RUNS = /[가-힣]+|[^가-힣]+/g;
const HANGUL = /[가-힣]/;
/** A part's `end` that exceeds any word's length, so that the part extends to the end of the word. */
const WHOLE_WORD = 0xffff;
/** `cacheWords` skips text up to this length, which can be analysed in one step. */
const MAX_STEP_LENGTH = 32;
const TEXT_PIECES = /\S{1,128}/gu;

/** Converts text to terms, for indexing, queries and snippets alike. The analysis of each distinct word is cached. */
export class Analyser {
  readonly analysis: AnalysisConfig;
  readonly vocabulary = new Vocabulary();
  readonly #dictionaryWords: Set<string>;
  #korean: KoreanSplitter | undefined;
  readonly #tokenizer = new Tokenizer((word) => this.#cacheWord(word));
  /** Two entries per word id: the term id and the spelling id, or else `~offset` into `#compounds`. */
  #words: Int32Array = new Int32Array(INITIAL_CAPACITY);
  #compounds: Int32Array = new Int32Array(INITIAL_CAPACITY);
  #compoundsEnd = 0;
  readonly #tokens: Tokens = {
    count: 0,
    terms: new Int32Array(INITIAL_CAPACITY),
    spellings: new Int32Array(INITIAL_CAPACITY),
    starts: new Int32Array(INITIAL_CAPACITY),
    ends: new Int32Array(INITIAL_CAPACITY),
    bigramCount: 0,
    bigrams: new Int32Array(INITIAL_CAPACITY),
  };

  constructor(analysis: AnalysisConfig = DEFAULT_ANALYSIS) {
    this.analysis = analysis;
    this.#dictionaryWords = new Set(analysis.dictionary);
  }

  analyse(text: string): Tokens {
    const wordCount = this.#tokenizer.tokenize(text);
    const tokens = this.#tokens;
    tokens.count = 0;
    tokens.bigramCount = 0;
    for (let word = 0; word < wordCount; word++) {
      this.#reserve(wordCount - word);
      word = this.#addSimpleWords(word, wordCount);
      if (word < wordCount) this.#addCompound(word);
    }
    return tokens;
  }

  /** Caches the words of `text` in small steps, since tagging many uncached Korean words would block the event loop. */
  *cacheWords(text: string): Task<void> {
    if (text.length <= MAX_STEP_LENGTH) return;
    for (const piece of text.match(TEXT_PIECES) ?? []) {
      this.analyse(piece);
      yield;
    }
  }

  /** The terms of a short `text`, as strings. */
  listTerms(text: string): string[] {
    const { count, terms } = this.analyse(text);
    return this.vocabulary.getTerms(terms, count);
  }

  /**
   * Clears the cache once it reaches `MAX_CACHE_BYTES`. That invalidates all term ids, so call it only between jobs.
   */
  trimCache(): void {
    const bytes =
      estimateBytes(this.#tokenizer.spellings) + estimateBytes(this.vocabulary.strings) + this.#compoundsEnd * 4;
    if (bytes < MAX_CACHE_BYTES) return;
    this.#tokenizer.spellings.clear();
    this.vocabulary.clear();
    this.#compoundsEnd = 0;
  }

  /** Adds a token per word from `first` until a compound or `end`, and returns the index of the word it stopped at. */
  #addSimpleWords(first: number, end: number): number {
    const { ids, starts: wordStarts, ends: wordEnds } = this.#tokenizer;
    const { terms, spellings, starts, ends } = this.#tokens;
    const words = this.#words;
    let token = this.#tokens.count;
    let word = first;
    for (; word < end && words[ids[word] * 2] >= 0; word++, token++) {
      terms[token] = words[ids[word] * 2];
      spellings[token] = words[ids[word] * 2 + 1];
      starts[token] = wordStarts[word];
      ends[token] = wordEnds[word];
    }
    this.#tokens.count = token;
    return word;
  }

  #addCompound(word: number): void {
    const { ids, starts, ends } = this.#tokenizer;
    const compounds = this.#compounds;
    const compound = ~this.#words[ids[word] * 2];
    const partCount = compounds[compound + PART_COUNT_OFFSET];
    const bigramCount = compounds[compound + BIGRAM_COUNT_OFFSET];
    const tokens = this.#tokens;
    let cursor = compound + PARTS_OFFSET;
    this.#reserve(partCount);
    for (let part = 0; part < partCount; part++) {
      tokens.terms[tokens.count] = compounds[cursor++];
      tokens.spellings[tokens.count] = compounds[cursor++];
      tokens.starts[tokens.count] = starts[word] + compounds[cursor++];
      tokens.ends[tokens.count++] = Math.min(ends[word], starts[word] + compounds[cursor++]);
    }
    tokens.bigrams = ensureCapacity(tokens.bigrams, tokens.bigramCount + bigramCount + 1);
    for (let bigram = 0; bigram < bigramCount; bigram++) tokens.bigrams[tokens.bigramCount++] = compounds[cursor++];
    if (!compounds[compound] || word === 0 || ends[word - 1] !== starts[word]) return;
    const previousEntry = this.#words[ids[word - 1] * 2];
    if (previousEntry >= 0 || !compounds[~previousEntry]) return;
    const first = compounds[compound + PARTS_OFFSET];
    tokens.bigrams[tokens.bigramCount++] = this.vocabulary.internBigram(tokens.terms[tokens.count - 2], first);
  }

  #reserve(extra: number): void {
    const tokens = this.#tokens;
    const length = tokens.count + extra;
    if (length <= tokens.terms.length) return;
    tokens.terms = ensureCapacity(tokens.terms, length);
    tokens.spellings = ensureCapacity(tokens.spellings, length);
    tokens.starts = ensureCapacity(tokens.starts, length);
    tokens.ends = ensureCapacity(tokens.ends, length);
  }

  #cacheWord(original: string): void {
    const cursor = (this.#tokenizer.spellings.size - 1) * 2;
    this.#words = ensureCapacity(this.#words, cursor + 2);
    const word = foldWord(original).replace('♯', '#');
    if (word !== '' && !(NON_LATIN.test(word) && (HANGUL.test(word) || UNSPACED.test(word)))) {
      [this.#words[cursor], this.#words[cursor + 1]] = this.#analyseSimpleWord(word);
      return;
    }
    const compound = this.#analyseCompound(word);
    // Folding changed the offsets, so each part spans the whole word.
    if (word.length !== original.length) {
      for (const part of compound.parts) Object.assign(part, { start: 0, end: WHOLE_WORD });
    }
    this.#words[cursor] = ~this.#storeCompound(compound);
  }

  /**
   * Appends to `#compounds` and returns the offset. Most Korean words are compounds, and objects would take ten times
   * the memory.
   */
  #storeCompound({ isUnspaced, parts, bigrams }: Compound): number {
    const offset = this.#compoundsEnd;
    const numbers = parts.flatMap(({ term, spelling, start, end }) => [term, spelling, start, end]);
    this.#compoundsEnd += PARTS_OFFSET + parts.length * PART_STRIDE + bigrams.length;
    this.#compounds = ensureCapacity(this.#compounds, this.#compoundsEnd);
    this.#compounds.set([Number(isUnspaced), parts.length, bigrams.length, ...numbers, ...bigrams], offset);
    return offset;
  }

  #analyseSimpleWord(word: string): [term: number, spelling: number] {
    const term = this.#dictionaryWords.has(word) ? word : stemWord(word);
    return [this.vocabulary.intern(term), term === word ? NO_TERM : this.vocabulary.intern(word)];
  }

  #analyseCompound(word: string): Compound {
    const compound: Compound = { parts: [], bigrams: [], isUnspaced: word !== '' && !HANGUL.test(word) };
    let start = 0;
    for (const run of word.match(SCRIPT_RUNS) ?? []) {
      if (HANGUL.test(run)) this.#addHangul(compound, run, start);
      else {
        const [term, spelling] = this.#analyseSimpleWord(run);
        compound.parts.push({ term, spelling, start, end: start + run.length });
      }
      start += run.length;
    }
    return compound;
  }

  #addHangul(compound: Compound, run: string, runStart: number): void {
    const { vocabulary } = this;
    this.#korean ??= new KoreanSplitter(this.analysis.dictionary);
    const { parts, stem } = this.#korean.split(run, runStart > 0);
    const joined = parts.join('');
    const isLiteral = stem === joined;
    let start = runStart;
    for (const [index, part] of parts.entries()) {
      const spelling = index === 0 && part !== stem ? vocabulary.intern(stem) : NO_TERM;
      const end = isLiteral ? start + part.length : runStart + run.length;
      compound.parts.push({ term: vocabulary.intern(part), spelling, start, end });
      if (isLiteral) start = end;
    }
    for (let cursor = 0; cursor + 2 <= joined.length; cursor++) {
      compound.bigrams.push(vocabulary.intern(BIGRAM_PREFIX + joined.slice(cursor, cursor + 2)));
    }
  }
}

function estimateBytes({ size, starts }: StringTable): number {
  return size * ENTRY_BYTES + starts[size] * 2;
}

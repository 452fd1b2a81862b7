import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import type { AnalyzeResult, Token } from 'garu-ko';
import { GaruWasm, initSync } from 'garu-ko/pkg/garu_wasm.js';
import { GenerationalCache } from '../generational-cache.ts';
import { Automaton } from './automaton.ts';
import { ENDINGS, UNAMBIGUOUS_ENDINGS } from './korean-endings.ts';

let garu: GaruWasm | undefined;

/**
 * Runs the part-of-speech tagger on one Hangul `word`. The model takes 0.1 s and 40 MB, so it loads on first use. It
 * calls the WASM binding directly, because `Garu.load` is asynchronous and prints a warning into the logs.
 */
export function tagWord(word: string): AnalyzeResult {
  if (!garu) {
    const readPackageFile = (path: string): Buffer =>
      readFileSync(createRequire(import.meta.url).resolve(`garu-ko/${path}`));
    initSync({ module: readPackageFile('pkg/garu_wasm_bg.wasm') });
    garu = new GaruWasm(readPackageFile('models/base.gmdl'));
  }
  return garu.analyze(word);
}

/** The tagger's running time is quadratic in the length of its input. */
const MAX_TAGGED_LENGTH = 32;
/** The tagger's cost for a single word is at most about 40 if it is in the model's vocabulary, and over 49 if not. */
const UNKNOWN_WORD_COST = 45;
/** A compound noun is split only into nouns of at most this cost: 블록체인 is split, and 프로그램 is not. */
const MAX_COMMON_NOUN_COST = 36.1;
const MIN_NOUN_LENGTH = 2;
/** A longer word with particles inside is more likely a phrase without its spaces. */
const MAX_NAME_LENGTH = 8;
/** The analyser caches whole words, so these caches mostly hold stems, which are far fewer. */
const CACHE_CAPACITY = 100_000;

const FUNCTIONAL_TAG = /^(J|E|XS[VA]|VCP)/;
const NOUN_TAG = /^NN[GP]/;
const VERB_TAG = /^V/;

const isFunctionalMorpheme = ({ pos, text }: Token): boolean =>
  FUNCTIONAL_TAG.test(pos) || (pos === 'XSN' && text === '들');

/** The content morphemes of a Hangul word, without its particles and endings. */
export interface KoreanWord {
  /** The nouns of a compound, or a verb's root. Empty for a standalone particle. */
  parts: string[];
  /** The surface form of the word without its ending. */
  stem: string;
}

const NO_WORD: KoreanWord = { parts: [], stem: '' };

/**
 * Splits Hangul words: first by longest match in the user dictionary, then by the tagger's nouns, and for unknown words
 * by a list of endings. A stem is always re-analysed in isolation, so all its inflected forms split identically.
 */
export class KoreanSplitter {
  readonly #dictionary: Automaton;
  readonly #endings = new Automaton(ENDINGS);
  readonly #unambiguousEndings = new Automaton(UNAMBIGUOUS_ENDINGS);
  readonly #splitCache = new GenerationalCache<string, KoreanWord>(CACHE_CAPACITY);
  readonly #nounCosts = new GenerationalCache<string, number>(CACHE_CAPACITY);

  constructor(dictionary: string[]) {
    this.#dictionary = new Automaton(dictionary);
  }

  /** `isAttached` is true if `word` directly follows other letters, as the particle does in `Apache는`. */
  split(word: string, isAttached: boolean): KoreanWord {
    if (isAttached && this.#endings.accepts(word)) return NO_WORD;
    for (let start = 0; start < word.length; start++) {
      const end = start + this.#dictionary.findLongestMatch(word, start);
      if (end === start) continue;
      const rest = this.split(word.slice(end), /* isAttached */ true);
      const parts = [...this.#splitCached(word.slice(0, start)).parts, word.slice(start, end), ...rest.parts];
      return { parts, stem: word.slice(0, end) + rest.stem };
    }
    return this.#splitCached(word, /* isPart */ false);
  }

  /** An inflected word is cached only if `isPart` is set, since it would evict stems. */
  #splitCached(word: string, isPart = true): KoreanWord {
    if (word === '') return NO_WORD;
    let result = this.#splitCache.get(word);
    if (!result) {
      result = word.length > MAX_TAGGED_LENGTH ? this.#splitLongWord(word) : this.#splitByTagger(word);
      if (isPart || result.stem === word) this.#splitCache.set(word, result);
    }
    return result;
  }

  #splitLongWord(word: string): KoreanWord {
    const pieces = [word.slice(0, MAX_TAGGED_LENGTH), word.slice(MAX_TAGGED_LENGTH)];
    return { parts: pieces.flatMap((piece) => this.#splitCached(piece).parts), stem: word };
  }

  #splitByTagger(word: string): KoreanWord {
    const unambiguousStem = stripEnding(word, this.#unambiguousEndings);
    // 프라하는 is a noun and a particle, where 설정하는 is a verb.
    const isNounEndingInHa =
      unambiguousStem &&
      word === `${unambiguousStem}하는` &&
      this.#getNounCost(`${unambiguousStem}하`) < UNKNOWN_WORD_COST;
    if (unambiguousStem) return this.#splitStem(isNounEndingInHa ? `${unambiguousStem}하` : unambiguousStem);

    const tokens = this.#tagAndCacheCost(word);
    const content = tokens.filter((token) => !isFunctionalMorpheme(token));
    if (content.length === 0) return this.#endings.accepts(word) ? NO_WORD : createUnsplitWord(word);
    const stem = content.map(({ text }) => text).join('');
    // No word starts with an ending or has a particle between its nouns, so such a tagging indicates an unknown word.
    const hasInnerParticle = tokens.some(
      ({ pos }, index) => pos[0] === 'J' && NOUN_TAG.test(tokens[index + 1]?.pos ?? ''),
    );
    if (isFunctionalMorpheme(tokens[0]) || (hasInnerParticle && word.length <= MAX_NAME_LENGTH))
      return this.#splitUnknownWord(word);
    if (content.some(({ pos }) => VERB_TAG.test(pos)) || !word.startsWith(stem)) {
      return { parts: content.map(({ text }) => text), stem: word };
    }
    if (stem !== word) return stem.length < MIN_NOUN_LENGTH ? createUnsplitWord(stem) : this.#splitStem(stem);

    const last = content[content.length - 1];
    const mayHideEnding = stripEnding(word, this.#endings) !== undefined;
    if (
      mayHideEnding &&
      (last.text.length === 1 ? last.pos !== 'XSN' : this.#getNounCost(last.text) > UNKNOWN_WORD_COST)
    ) {
      return this.#splitUnknownWord(word);
    }
    return { parts: content.flatMap(({ text, pos }) => (NOUN_TAG.test(pos) ? this.#decompound(text) : text)), stem };
  }

  #splitStem(stem: string): KoreanWord {
    const result = this.#splitCached(stem);
    return result.parts.length > 0 ? result : createUnsplitWord(stem);
  }

  /** Strips the ending of an out-of-vocabulary `word`, if it has one. */
  #splitUnknownWord(word: string): KoreanWord {
    const stem = stripEnding(word, this.#endings);
    return stem ? this.#splitStem(stem) : createUnsplitWord(word);
  }

  /** Splits a compound that the tagger treats as one noun, since it is also written with a space. */
  #decompound(noun: string): string[] {
    for (let splitOffset = MIN_NOUN_LENGTH; splitOffset <= noun.length - MIN_NOUN_LENGTH; splitOffset++) {
      const [head, tail] = [noun.slice(0, splitOffset), noun.slice(splitOffset)];
      if (
        this.#getNounCost(head) <= MAX_COMMON_NOUN_COST &&
        this.#splitCached(tail).stem === tail &&
        this.#isCompound(tail)
      ) {
        return [...this.#splitCached(head).parts, ...this.#splitCached(tail).parts];
      }
    }
    return [noun];
  }

  #isCompound(text: string): boolean {
    const { parts } = this.#splitCached(text);
    const isCommon = (part: string): boolean => this.#getNounCost(part) <= MAX_COMMON_NOUN_COST;
    return isCommon(text) || (parts.length > 1 && parts.every((part) => part.length > 1 && isCommon(part)));
  }

  /** Returns infinity unless `text` is tagged as a single noun. */
  #getNounCost(text: string): number {
    let cost = this.#nounCosts.get(text);
    if (cost === undefined) {
      cost = extractNounCost(tagWord(text));
      this.#nounCosts.set(text, cost);
    }
    return cost;
  }

  #tagAndCacheCost(word: string): Token[] {
    const tagged = tagWord(word);
    if (tagged.tokens.length === 1) this.#nounCosts.set(word, extractNounCost(tagged));
    return tagged.tokens;
  }
}

function extractNounCost({ tokens, score }: AnalyzeResult): number {
  return tokens.length === 1 && NOUN_TAG.test(tokens[0].pos) ? score : Number.POSITIVE_INFINITY;
}

function createUnsplitWord(word: string): KoreanWord {
  return { parts: [word], stem: word };
}

/** `word` without its longest suffix in `endings`. Undefined if no suffix leaves `MIN_NOUN_LENGTH` characters. */
function stripEnding(word: string, endings: Automaton): string | undefined {
  for (let end = MIN_NOUN_LENGTH; end < word.length; end++) if (endings.accepts(word, end)) return word.slice(0, end);
  return undefined;
}

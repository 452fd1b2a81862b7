import { hash } from 'node:crypto';
import type { Fingerprint } from './document.ts';

/**
 * A fingerprint is 104 bits. The last 10 are a length class. Class 0 is a short page, whose other bits are a hash of its
 * title and text. For a longer page they are a one-bit MinHash of its word pairs, salted with its title: pages that
 * share a fraction J of their pairs differ in about 47 × (1 − J) bits, and pages with different titles in about 47.
 */
const HALF_BITS = 52;
const SKETCH_BITS = 94;
const LENGTH_CLASSES = 2 ** (2 * HALF_BITS - SKETCH_BITS);
const MAX_HAMMING_DISTANCE = 3;
/** A shorter text is compared exactly, since a few differing words may be its whole content. */
const MIN_MINHASH_LENGTH = 1200;
const CLASS_RATIO = 1.02;
const SPACE = 0x20;

const minHashes = new Int32Array(SKETCH_BITS);

/** `title` includes the headings. Returns undefined for an empty `text`, which is never a duplicate. */
export function computeFingerprint(title: string, text: string): Fingerprint | undefined {
  if (text === '') return undefined;
  if (text.length < MIN_MINHASH_LENGTH) {
    const digest = hash('sha1', `${title}\0${text}`, 'hex');
    return [Number.parseInt(digest.slice(0, 13), 16), Number.parseInt(digest.slice(13, 23), 16) * LENGTH_CLASSES];
  }
  let salt = 0;
  for (let offset = 0; offset < title.length; offset++) salt = mixHash(salt + title.charCodeAt(offset));
  minHashes.fill(2 ** 31 - 1);
  updateMinHashes(text, salt);
  const halves: Fingerprint = [0, 0];
  for (let bit = 0; bit < SKETCH_BITS; bit++) {
    const half = bit < HALF_BITS ? 0 : 1;
    halves[half] = halves[half] * 2 + (mixHash(minHashes[bit] ^ (salt + bit)) & 1);
  }
  const lengthClass = 1 + Math.floor(Math.log(text.length / MIN_MINHASH_LENGTH) / Math.log(CLASS_RATIO));
  return [halves[0], halves[1] * LENGTH_CLASSES + lengthClass];
}

/** Whether two pages have the same title and identical text or, if they are long, nearly identical text. */
export function areDuplicates(a: Fingerprint | undefined, b: Fingerprint | undefined): boolean {
  if (!a || !b) return false;
  const classA = a[1] % LENGTH_CLASSES;
  const classB = b[1] % LENGTH_CLASSES;
  if (classA === 0 || classB === 0) return a[0] === b[0] && a[1] === b[1];
  if (Math.abs(classA - classB) > 1) return false;
  return (
    computeHammingDistance(a[0], b[0]) + computeHammingDistance(a[1] - classA, b[1] - classB) <= MAX_HAMMING_DISTANCE
  );
}

/** A prefilter for `areDuplicates`. `a` and `b` are the same 32 bits of two fingerprints. */
export function mayBeDuplicates(a: number, b: number): boolean {
  let differing = a ^ b;
  for (let count = 0; count < MAX_HAMMING_DISTANCE; count++) differing &= differing - 1;
  return differing === 0;
}

function updateMinHashes(text: string, salt: number): void {
  let word = 0;
  let previousWord = 0;
  for (let offset = 0; offset < text.length; offset++) {
    const unit = text.charCodeAt(offset);
    if (unit > SPACE) word = (Math.imul(word, 31) + unit) | 0;
    else if (word !== 0) {
      const pair = mixHash((Math.imul(previousWord, 0x9e3779b1) + word) ^ salt);
      const bucket = ((pair & 0xffff) * SKETCH_BITS) >>> 16;
      if (pair < minHashes[bucket]) minHashes[bucket] = pair;
      previousWord = word;
      word = 0;
    }
  }
}

function mixHash(value: number): number {
  const firstRound = Math.imul(value ^ (value >>> 16), 0x85ebca6b);
  const secondRound = Math.imul(firstRound ^ (firstRound >>> 13), 0xc2b2ae35);
  return secondRound ^ (secondRound >>> 16);
}

function computeHammingDistance(a: number, b: number): number {
  return countSetBits(a ^ b) + countSetBits((a / 2 ** 32) ^ (b / 2 ** 32));
}

function countSetBits(bits: number): number {
  let count = 0;
  for (let rest = bits; rest !== 0; rest &= rest - 1) count++;
  return count;
}

import { filterInSteps, sortInSteps, type Task } from '../../common/async/scheduler.ts';
import type { Fingerprint } from '../../common/document/document.ts';
import { areDuplicates, mayBeDuplicates } from '../../common/document/fingerprint.ts';

/** Duplicates differ in at most three bits, so they agree in one of the four bands of a fingerprint's first half. */
const BANDS = 4;
const BAND_VALUES = 2 ** 13;
const BAND_SCALES = Array.from({ length: BANDS }, (_, band) => BAND_VALUES ** band);
const NO_ENTRY = -1;

/** Detects near-duplicate pages by locality-sensitive hashing, without comparing every pair. */
export class Deduplicator {
  /** The head of each bucket's linked list. `#nextEntries` has one next pointer per stored fingerprint and band. */
  readonly #bucketHeads = new Map<number, number>();
  readonly #nextEntries: number[] = [];
  /** The low 32 bits of each stored fingerprint's first half, which reject nearly all non-duplicates. */
  readonly #lowBits: number[] = [];
  readonly #fingerprints: Fingerprint[] = [];

  /** Stores `fingerprint` and returns true, unless it duplicates a stored one. */
  addIfUnique(fingerprint: Fingerprint | undefined): boolean {
    if (!fingerprint) return true;
    const nextEntries = this.#nextEntries;
    const firstEntry = this.#fingerprints.length * BANDS;
    const lowBits = fingerprint[0] | 0;
    for (let band = 0; band < BANDS; band++) {
      nextEntries[firstEntry + band] = this.#bucketHeads.get(getBandKey(fingerprint, band)) ?? NO_ENTRY;
      for (let entry = nextEntries[firstEntry + band]; entry !== NO_ENTRY; entry = nextEntries[entry]) {
        const other = Math.floor(entry / BANDS);
        if (mayBeDuplicates(lowBits, this.#lowBits[other]) && areDuplicates(fingerprint, this.#fingerprints[other]))
          return false;
      }
    }
    for (let band = 0; band < BANDS; band++) this.#bucketHeads.set(getBandKey(fingerprint, band), firstEntry + band);
    this.#fingerprints.push(fingerprint);
    this.#lowBits.push(lowBits);
    return true;
  }
}

function getBandKey([half]: Fingerprint, band: number): number {
  return ((half / BAND_SCALES[band]) & (BAND_VALUES - 1)) * BANDS + band;
}

/** The number of `fingerprints` that duplicate another. It does not depend on their order. */
export function* countDuplicates(fingerprints: Fingerprint[]): Task<number> {
  if (fingerprints.length < 2) return 0;
  const deduplicator = new Deduplicator();
  const sorted = yield* sortInSteps(fingerprints, (a, b) => a[0] - b[0] || a[1] - b[1]);
  return (yield* filterInSteps(sorted, (fingerprint) => !deduplicator.addIfUnique(fingerprint))).length;
}

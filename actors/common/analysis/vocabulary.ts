import { ensureCapacity } from '../arrays.ts';
import { HASH_SEED, StringTable, updateHash } from './string-table.ts';
import { BIGRAM_PREFIX } from './terms.ts';

/** Assigns dense ids to terms, in order of first occurrence. */
export class Vocabulary {
  readonly strings = new StringTable();
  /** For each scope, maps a term id to the id of the scoped term plus one, or to 0 if that is not yet interned. */
  readonly #scopedIds = new Map<string, Int32Array>();
  #sorted: Int32Array = new Int32Array(0);
  #sortedCount = 0;
  /** The output buffer of the next merge, which is then swapped with `#sorted`. */
  #spare: Int32Array = new Int32Array(0);
  /** The term under construction. Concatenating in a buffer allocates no string. */
  #termBuffer: Uint16Array = new Uint16Array(256);
  #termLength = 0;

  get size(): number {
    return this.strings.size;
  }

  clear(): void {
    this.strings.clear();
    for (const ids of this.#scopedIds.values()) ids.fill(0);
    this.#sortedCount = 0;
  }

  getTerm(id: number): string {
    return this.strings.getText(id);
  }

  intern(term: string): number {
    return this.internScopedValue('', term);
  }

  listTerms(): string[] {
    return Array.from({ length: this.size }, (_, id) => this.getTerm(id));
  }

  getTerms(ids: Int32Array, count: number): string[] {
    const terms: string[] = [];
    for (let index = 0; index < count; index++) terms.push(this.getTerm(ids[index]));
    return terms;
  }

  internBigram(first: number, second: number): number {
    this.#appendText(BIGRAM_PREFIX);
    this.#appendTerm(first);
    this.#appendTerm(second);
    return this.#internBuffer();
  }

  internScopedTerm(scope: string, id: number): number {
    let ids = this.#scopedIds.get(scope);
    if (!ids || id >= ids.length) {
      ids = ensureCapacity(ids ?? new Int32Array(0), this.size);
      this.#scopedIds.set(scope, ids);
    }
    if (ids[id] === 0) {
      this.#appendText(scope);
      this.#appendTerm(id);
      ids[id] = this.#internBuffer() + 1;
    }
    return ids[id] - 1;
  }

  internScopedValue(scope: string, value: string): number {
    this.#appendText(scope);
    this.#appendText(value);
    return this.#internBuffer();
  }

  /**
   * All ids in term order, valid until the next call. Only terms added since the previous call are sorted, then merged.
   */
  getSortedIds(): Int32Array {
    const { strings } = this;
    const oldIds = this.#sorted.subarray(0, this.#sortedCount);
    const newIds = new Int32Array(this.size - oldIds.length).map((_, index) => oldIds.length + index);
    strings.sort(newIds);
    const merged = ensureCapacity(this.#spare, this.size);
    [this.#sorted, this.#spare, this.#sortedCount] = [merged, this.#sorted, this.size];
    let oldIndex = 0;
    for (let newIndex = 0; newIndex < newIds.length; newIndex++) {
      for (const end = findInsertionIndex(oldIds, oldIndex, newIds[newIndex], strings); oldIndex < end; oldIndex++)
        merged[oldIndex + newIndex] = oldIds[oldIndex];
      merged[oldIndex + newIndex] = newIds[newIndex];
    }
    merged.set(oldIds.subarray(oldIndex), oldIndex + newIds.length);
    return merged.subarray(0, this.size);
  }

  #appendText(text: string): void {
    const from = this.#termLength;
    const buffer = this.#reserve(text.length);
    for (let index = 0; index < text.length; index++) buffer[from + index] = text.charCodeAt(index);
  }

  #appendTerm(id: number): void {
    const { pool, starts } = this.strings;
    let to = this.#termLength;
    const buffer = this.#reserve(starts[id + 1] - starts[id]);
    for (let index = starts[id]; index < starts[id + 1]; index++) buffer[to++] = pool[index];
  }

  #reserve(length: number): Uint16Array {
    this.#termLength += length;
    this.#termBuffer = ensureCapacity(this.#termBuffer, this.#termLength);
    return this.#termBuffer;
  }

  #internBuffer(): number {
    const buffer = this.#termBuffer;
    const length = this.#termLength;
    this.#termLength = 0;
    let hash = HASH_SEED;
    for (let index = 0; index < length; index++) hash = updateHash(hash, buffer[index]);
    return this.strings.intern(buffer, 0, length, hash);
  }
}

/** Exponential search from index `from`, since new terms are sparse among the old ones. */
function findInsertionIndex(sorted: Int32Array, from: number, id: number, strings: StringTable): number {
  let low = from;
  let high = from;
  for (let step = 1; high < sorted.length && strings.isBefore(sorted[high], id); step *= 2) {
    low = high + 1;
    high = Math.min(high + step, sorted.length);
  }
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (strings.isBefore(sorted[middle], id)) low = middle + 1;
    else high = middle;
  }
  return low;
}

import { randomInt } from 'node:crypto';
import { ensureCapacity } from '../arrays.ts';

/** Random per process, to prevent hash flooding by a crafted page. */
export const HASH_SEED: number = randomInt(2 ** 30);
const FNV_PRIME = 0x01000193;
/** Layout of a hash slot: hash | id plus one (0 if empty) | offset in `pool` | length. */
const SLOT_STRIDE = 4;
const INITIAL_CAPACITY = 256;

export function updateHash(hash: number, unit: number): number {
  return Math.imul(hash ^ unit, FNV_PRIME);
}

/**
 * Interns short strings as dense ids, like Lucene's `BytesRefHash`. It uses an open-addressing hash table over typed
 * arrays, so the garbage collector has nothing to trace.
 */
export class StringTable {
  size = 0;
  /** The UTF-16 code units of string `id` are at offsets `starts[id]` to `starts[id + 1]`, exclusive. */
  pool: Uint16Array = new Uint16Array(INITIAL_CAPACITY);
  starts: Int32Array = new Int32Array(INITIAL_CAPACITY);
  #slots = new Int32Array(INITIAL_CAPACITY * SLOT_STRIDE);
  #poolBytes = Buffer.from(this.pool.buffer);

  /**
   * Returns the id of a string in `units`; a new string gets the id `size`. Equal strings must have an equal `hash`.
   */
  intern(units: Uint16Array, start: number, length: number, hash: number): number {
    const slots = this.#slots;
    const { pool } = this;
    const mask = slots.length - 1;
    for (let slot = getHomeSlot(hash) & mask; ; slot = (slot + SLOT_STRIDE) & mask) {
      if (slots[slot + 1] === 0) return this.#add(slot, units, start, length, hash);
      if (slots[slot] !== hash || slots[slot + 3] !== length) continue;
      const poolOffset = slots[slot + 2];
      let matchedLength = 0;
      while (matchedLength < length && pool[poolOffset + matchedLength] === units[start + matchedLength])
        matchedLength++;
      if (matchedLength === length) return slots[slot + 1] - 1;
    }
  }

  /** Retains the allocated arrays, since discarded ones would stay in memory until V8's next major collection. */
  clear(): void {
    this.size = 0;
    this.#slots.fill(0);
  }

  getText(id: number): string {
    return this.#poolBytes.toString('utf16le', this.starts[id] * 2, this.starts[id + 1] * 2);
  }

  isBefore(a: number, b: number): boolean {
    for (let depth = 0; ; depth++) {
      const unit = this.#getCodeUnit(a, depth);
      const other = this.#getCodeUnit(b, depth);
      if (unit !== other || unit < 0) return unit < other;
    }
  }

  /** Sorts distinct ids by their texts, with a three-way radix quicksort, which reads a shared prefix only once. */
  sort(ids: Int32Array): void {
    const pending = [0, ids.length, 0];
    while (pending.length > 0) {
      const depth = pending.pop() as number;
      const end = pending.pop() as number;
      const start = pending.pop() as number;
      if (end - start < 2) continue;
      const pivot = this.#getCodeUnit(ids[start + Math.floor(Math.random() * (end - start))], depth);
      let less = start;
      let greater = end;
      for (let index = start; index < greater;) {
        const id = ids[index];
        const unit = this.#getCodeUnit(id, depth);
        const to = unit < pivot ? less++ : unit > pivot ? --greater : index;
        ids[index] = ids[to];
        ids[to] = id;
        if (unit <= pivot) index++;
      }
      if (less - start > 1) pending.push(start, less, depth);
      if (end - greater > 1) pending.push(greater, end, depth);
      if (greater - less > 1) pending.push(less, greater, depth + 1);
    }
  }

  /** Returns -1 if `depth` is past the end of string `id`. */
  #getCodeUnit(id: number, depth: number): number {
    const index = this.starts[id] + depth;
    return index < this.starts[id + 1] ? this.pool[index] : -1;
  }

  #add(slot: number, units: Uint16Array, start: number, length: number, hash: number): number {
    const poolOffset = this.starts[this.size];
    if (poolOffset + length > this.pool.length) {
      this.pool = ensureCapacity(this.pool, poolOffset + length);
      this.#poolBytes = Buffer.from(this.pool.buffer);
    }
    for (let index = 0; index < length; index++) this.pool[poolOffset + index] = units[start + index];
    this.#slots[slot] = hash;
    this.#slots[slot + 1] = ++this.size;
    this.#slots[slot + 2] = poolOffset;
    this.#slots[slot + 3] = length;
    this.starts = ensureCapacity(this.starts, this.size + 1);
    this.starts[this.size] = poolOffset + length;
    if (this.size * 2 * SLOT_STRIDE > this.#slots.length) this.#growSlots();
    return this.size - 1;
  }

  #growSlots(): void {
    const old = this.#slots;
    const slots = new Int32Array(old.length * 2);
    const mask = slots.length - 1;
    this.#slots = slots;
    for (let from = 0; from < old.length; from += SLOT_STRIDE) {
      if (old[from + 1] === 0) continue;
      let slot = getHomeSlot(old[from]) & mask;
      while (slots[slot + 1] !== 0) slot = (slot + SLOT_STRIDE) & mask;
      for (let field = 0; field < SLOT_STRIDE; field++) slots[slot + field] = old[from + field];
    }
  }
}

function getHomeSlot(hash: number): number {
  return Math.imul(hash ^ (hash >>> 15), SLOT_STRIDE);
}

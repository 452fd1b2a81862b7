const SPACE = 0x20;
const NEWLINE = 0x0a;
const NO_BREAK_SPACE = 0xa0;
const SOFT_HYPHEN = 0xad;

/** Collects a page's text in one reusable buffer. A run of white space becomes one space, or one newline between blocks. */
export class TextBuilder {
  length = 0;
  #units = new Uint16Array(1 << 16);
  /** The separator that the next visible character must follow, or 0. */
  #pending = 0;

  clear(): void {
    this.length = 0;
    this.#pending = 0;
  }

  append(source: string, start = 0, end = source.length): void {
    if (this.length + (end - start) >= this.#units.length) this.#grow(end - start);
    const units = this.#units;
    let length = this.length;
    let pending = this.#pending;
    for (let offset = start; offset < end; offset++) {
      const unit = source.charCodeAt(offset);
      if (unit <= SPACE || unit === NO_BREAK_SPACE) {
        pending ||= SPACE;
      } else if (unit !== SOFT_HYPHEN) {
        if (pending !== 0 && length > 0) units[length++] = pending;
        pending = 0;
        units[length++] = unit;
      }
    }
    this.length = length;
    this.#pending = pending;
  }

  breakLine(): void {
    this.#pending = NEWLINE;
  }

  toString(): string {
    return Buffer.from(this.#units.buffer).toString('utf16le', 0, this.length * 2);
  }

  #grow(extra: number): void {
    const larger = new Uint16Array((this.length + extra) * 2);
    larger.set(this.#units.subarray(0, this.length));
    this.#units = larger;
  }
}

/** V8 copies a shorter substring instead of creating a sliced string. */
const MIN_SLICED_LENGTH = 13;

/**
 * Copies `text` so that it does not retain the string that it was sliced from. Concatenating and slicing forces the
 * copy.
 */
export function detachString(text: string): string {
  return text.length < MIN_SLICED_LENGTH ? text : ` ${text}`.slice(1);
}

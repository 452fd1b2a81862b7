import { decodeHTML, decodeHTMLAttribute } from 'entities/decode';
import { detachString } from '../text-builder.ts';
import { ATTRIBUTE_COUNT, ATTRIBUTE_SLOTS, ELEMENTS, type Element, OTHER_ELEMENT, updateNameHash } from './elements.ts';

export interface TagHandler {
  onOpenTag(element: Element, isSelfClosing: boolean): void;
  onCloseTag(element: Element): void;
  /** Receives the source offsets of the content of a raw text element, such as `<script>`. */
  onRawText(element: Element, start: number, end: number): void;
}

const [TAB, NEWLINE, SPACE, EXCLAMATION_MARK, QUOTE, AMPERSAND, APOSTROPHE] = [
  0x09, 0x0a, 0x20, 0x21, 0x22, 0x26, 0x27,
];
const [SLASH, LESS, EQUALS, GREATER, QUESTION] = [0x2f, 0x3c, 0x3d, 0x3e, 0x3f];
/** In UTF-8, a no-break space and a soft hyphen are `LATIN_LEAD` and one of these. */
const [LATIN_LEAD, NO_BREAK_SPACE, SOFT_HYPHEN] = [0xc2, 0xa0, 0xad];
const ENTITY = /&#?\w{1,32};?/y;
const MAX_CACHED_ENTITIES = 4096;
const MAX_SHARED_BUFFER_BYTES = 4 << 20;
/** A few entities are a fifth longer as UTF-8. */
const MAX_EXPANSION_RATIO = 1.25;

const entityCache = new Map<string, Buffer>();
let sharedBuffer: Buffer = Buffer.allocUnsafeSlow(1 << 18);

/**
 * A single-pass HTML tokenizer over UTF-8 bytes. It copies the text to a buffer, collapsing each run of white space to
 * one space or newline, and allocates a string for an attribute only on request.
 */
export class HtmlScanner {
  /** The input decoded as Latin-1, so that string offsets equal byte offsets. */
  readonly source: string;
  /** The number of text bytes copied so far. */
  length = 0;
  /** While set, text is not copied. */
  isSkippingText = false;
  /** One bit per attribute slot, set if the current tag has that attribute. */
  attributeMask = 0;
  readonly #bytes: Buffer;
  readonly #text: Buffer;
  /** The start and end of the value in each slot. */
  readonly #valueSpans = new Int32Array(2 * ATTRIBUTE_COUNT);
  /** The separator that the next visible character must follow, or 0. */
  #pendingSeparator = 0;

  /** All scanners share one text buffer, so constructing one invalidates the previous one. */
  constructor(bytes: Buffer) {
    this.#bytes = bytes;
    this.source = bytes.toString('latin1');
    const requiredBytes = Math.ceil(bytes.length * MAX_EXPANSION_RATIO) + 1;
    this.#text = requiredBytes <= sharedBuffer.length ? sharedBuffer : Buffer.allocUnsafeSlow(requiredBytes);
    if (requiredBytes <= MAX_SHARED_BUFFER_BYTES) sharedBuffer = this.#text;
  }

  scan(handler: TagHandler): void {
    const bytes = this.#bytes;
    for (let offset = this.#copyText(0); offset < bytes.length; offset = this.#copyText(offset)) {
      const next = offset + 1 < bytes.length ? bytes[offset + 1] : 0;
      if (isLetter(next)) offset = this.#scanTag(offset + 1, /* isClosing */ false, handler);
      else if (next === SLASH && offset + 2 < bytes.length && isLetter(bytes[offset + 2]))
        offset = this.#scanTag(offset + 2, /* isClosing */ true, handler);
      else if (this.source.startsWith('<!--', offset)) offset = this.#skipPattern(/--!?>/g, offset + 2);
      else if (next === EXCLAMATION_MARK || next === QUESTION || next === SLASH)
        offset = this.#skipPattern(/>/g, offset);
      else this.#putByte(bytes[offset++]);
    }
  }

  breakLine(): void {
    this.#pendingSeparator = NEWLINE;
  }

  /** The extracted text between two byte offsets, without a leading separator or a partial last character. */
  getText(start: number, end: number): string {
    let last = end;
    while (last < this.length && (this.#text[last] & 0xc0) === 0x80) last--;
    const first = start < last && this.#text[start] <= SPACE ? start + 1 : start;
    return this.#text.toString('utf8', first, last);
  }

  /** The input between two byte offsets, decoded as UTF-8. */
  sliceSource(start: number, end: number): string {
    for (let offset = start; offset < end; offset++)
      if (this.#bytes[offset] > 0x7f) return this.#bytes.toString('utf8', start, end);
    return this.source.slice(start, end);
  }

  hasAttribute(slot: number): boolean {
    return (this.attributeMask & (1 << slot)) !== 0;
  }

  getAttribute(slot: number): string | undefined {
    if (!this.hasAttribute(slot)) return undefined;
    const value = this.sliceSource(this.#valueSpans[2 * slot], this.#valueSpans[2 * slot + 1]);
    return value.includes('&') ? decodeHTMLAttribute(value) : value;
  }

  /** A hash of `slot` and the attribute's value, for use as a cache key. */
  hashAttribute(slot: number): number {
    let hash = slot;
    for (let offset = this.#valueSpans[2 * slot]; offset < this.#valueSpans[2 * slot + 1]; offset++)
      hash = updateNameHash(hash, this.#bytes[offset]);
    return hash;
  }

  /** Returns the offset of the next `<`, or the end. */
  #copyText(from: number): number {
    const bytes = this.#bytes;
    const text = this.#text;
    if (this.isSkippingText) return this.#findOffset('<', from);
    let { length } = this;
    let pending = this.#pendingSeparator;
    let offset = from;
    for (; offset < bytes.length; offset++) {
      const byte = bytes[offset];
      if (byte === LESS) break;
      if (byte <= SPACE) pending ||= SPACE;
      else if (byte === AMPERSAND || byte === LATIN_LEAD) {
        this.length = length;
        this.#pendingSeparator = pending;
        offset = this.#copySpecialCharacter(offset) - 1;
        length = this.length;
        pending = this.#pendingSeparator;
      } else {
        if (pending !== 0 && length > 0) text[length++] = pending;
        pending = 0;
        text[length++] = byte;
      }
    }
    this.length = length;
    this.#pendingSeparator = pending;
    return offset;
  }

  /** Copies an entity, or a character that may be a no-break space or a soft hyphen. Returns the offset after it. */
  #copySpecialCharacter(offset: number): number {
    if (this.#bytes[offset] === LATIN_LEAD) return this.#putCharacter(this.#bytes, offset);
    ENTITY.lastIndex = offset;
    const entity = ENTITY.exec(this.source)?.[0] ?? '&';
    let decoded = entityCache.get(entity);
    if (!decoded) {
      if (entityCache.size >= MAX_CACHED_ENTITIES) entityCache.clear();
      decoded = Buffer.from(decodeHTML(entity));
      entityCache.set(detachString(entity), decoded);
    }
    for (let index = 0; index < decoded.length;) index = this.#putCharacter(decoded, index);
    return offset + entity.length;
  }

  #putCharacter(bytes: Buffer, offset: number): number {
    const second = bytes[offset] === LATIN_LEAD ? bytes[offset + 1] : 0;
    if (second !== SOFT_HYPHEN) this.#putByte(second === NO_BREAK_SPACE ? TAB : bytes[offset]);
    return second === SOFT_HYPHEN || second === NO_BREAK_SPACE ? offset + 2 : offset + 1;
  }

  #putByte(byte: number): void {
    if (this.isSkippingText) return;
    if (byte <= SPACE) this.#pendingSeparator ||= SPACE;
    else {
      if (this.#pendingSeparator !== 0 && this.length > 0) this.#text[this.length++] = this.#pendingSeparator;
      this.#pendingSeparator = 0;
      this.#text[this.length++] = byte;
    }
  }

  /** Reads a tag from the start of its name, and returns the offset after it. A tag that never ends is dropped. */
  #scanTag(from: number, isClosing: boolean, handler: TagHandler): number {
    const bytes = this.#bytes;
    let offset = from;
    let hash = 0;
    for (; offset < bytes.length && !isNameTerminator(bytes[offset]); offset++)
      hash = updateNameHash(hash, bytes[offset]);
    const element = ELEMENTS.get(hash) ?? OTHER_ELEMENT;
    this.attributeMask = 0;
    while (offset < bytes.length && bytes[offset] !== GREATER) {
      offset = bytes[offset] <= SPACE || bytes[offset] === SLASH ? offset + 1 : this.#scanAttribute(offset);
    }
    if (offset >= bytes.length) return bytes.length;
    const isSelfClosing = bytes[offset - 1] === SLASH;
    if (isClosing) handler.onCloseTag(element);
    else handler.onOpenTag(element, isSelfClosing);
    // Only foreign elements can close themselves; `<script/>` stays open, as in a browser.
    if (isClosing || !element.rawTextEnd || (isSelfClosing && this.isSkippingText)) return offset + 1;
    element.rawTextEnd.lastIndex = offset;
    const end = element.rawTextEnd.exec(this.source)?.index ?? bytes.length;
    handler.onRawText(element, offset + 1, end);
    return end;
  }

  #scanAttribute(from: number): number {
    const bytes = this.#bytes;
    const { length } = bytes;
    let hash = updateNameHash(0, bytes[from]);
    let offset = from + 1;
    for (; offset < length && !isNameTerminator(bytes[offset]) && bytes[offset] !== EQUALS; offset++)
      hash = updateNameHash(hash, bytes[offset]);
    while (offset < length && bytes[offset] <= SPACE) offset++;
    let start = offset;
    let end = offset;
    if (offset < length && bytes[offset] === EQUALS) {
      do offset++;
      while (offset < length && bytes[offset] <= SPACE);
      const quote = offset < length ? bytes[offset] : 0;
      const isQuoted = quote === QUOTE || quote === APOSTROPHE;
      start = isQuoted ? ++offset : offset;
      if (isQuoted) while (offset < length && bytes[offset] !== quote) offset++;
      else while (offset < length && bytes[offset] > SPACE && bytes[offset] !== GREATER) offset++;
      end = isQuoted ? offset++ : offset;
    }
    const slot = ATTRIBUTE_SLOTS.get(hash);
    if (slot !== undefined && !this.hasAttribute(slot)) {
      this.attributeMask |= 1 << slot;
      this.#valueSpans[2 * slot] = start;
      this.#valueSpans[2 * slot + 1] = end;
    }
    return offset;
  }

  #findOffset(text: string, from: number): number {
    const found = this.source.indexOf(text, from);
    return found < 0 ? this.source.length : found;
  }

  #skipPattern(end: RegExp, from: number): number {
    end.lastIndex = from;
    return end.test(this.source) ? end.lastIndex : this.source.length;
  }
}

function isLetter(byte: number): boolean {
  return (byte | 0x20) >= 0x61 && (byte | 0x20) <= 0x7a;
}

function isNameTerminator(byte: number): boolean {
  return byte <= SPACE || byte === GREATER || byte === SLASH;
}

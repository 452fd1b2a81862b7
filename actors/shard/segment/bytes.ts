/** The maximum bit width of a packed value. With a shift of up to 7 bits, it still fits in one 32-bit read. */
export const MAX_BITS = 25;
/** Reading packed bits may touch this many bytes past the last value. */
export const READ_PADDING_BYTES = 4;

const LITTLE_ENDIAN = true;
const EMPTY_VIEW = new DataView(new ArrayBuffer(0));

/** A read position in a `DataView`. `SegmentFileReader.positionReader` repositions it without allocating. */
export class ByteReader {
  view: DataView = EMPTY_VIEW;
  at = 0;

  /** Reads an unsigned LEB128 integer of up to 53 bits. */
  readVarint(): number {
    let byte = this.view.getUint8(this.at++);
    if (byte < 0x80) return byte;
    let value = byte & 0x7f;
    for (let scale = 0x80; byte >= 0x80; scale *= 0x80) {
      byte = this.view.getUint8(this.at++);
      value += (byte & 0x7f) * scale;
    }
    return value;
  }
}

export class ByteWriter {
  length = 0;
  #bytes = Buffer.allocUnsafeSlow(4096);
  #view = new DataView(this.#bytes.buffer);

  /** A view of the bytes written so far. It is valid until the next write. */
  get written(): Buffer {
    return this.#bytes.subarray(0, this.length);
  }

  writeVarint(value: number): void {
    this.#reserve(8);
    if (value < 0x80) {
      this.#bytes[this.length++] = value;
      return;
    }
    let rest = value;
    for (; rest >= 0x80; rest = Math.floor(rest / 0x80)) this.#bytes[this.length++] = (rest & 0x7f) | 0x80;
    this.#bytes[this.length++] = rest;
  }

  writeUint32(value: number): void {
    this.#reserve(4);
    this.#view.setUint32(this.length, value, LITTLE_ENDIAN);
    this.length += 4;
  }

  writeFloat32(value: number): void {
    this.#reserve(4);
    this.#view.setFloat32(this.length, value, LITTLE_ENDIAN);
    this.length += 4;
  }

  writeBytes(source: Uint8Array): void {
    this.#reserve(source.length);
    this.#bytes.set(source, this.length);
    this.length += source.length;
  }

  /** Appends the bytes of `source`, and empties it. A few bytes are copied in a loop, which is cheaper than a view. */
  moveBytes(source: ByteWriter): void {
    if (source.length > 64) this.writeBytes(source.written);
    else {
      this.#reserve(source.length);
      for (let at = 0; at < source.length; at++) this.#bytes[this.length++] = source.#bytes[at];
    }
    source.length = 0;
  }

  /** Writes UTF-8, and returns its length in bytes. */
  writeText(source: string): number {
    this.#reserve(source.length * 3);
    const bytes = this.#bytes.write(source, this.length);
    this.length += bytes;
    return bytes;
  }

  /** Removes the first `count` bytes. */
  discardBytes(count: number): void {
    this.#bytes.copyWithin(0, count, this.length);
    this.length -= count;
  }

  /** Writes `count` values of `width` bits each, lowest bit first, and pads the last byte. */
  writePacked(values: Int32Array, count: number, width: number, from = 0): void {
    if (width === 0) return;
    this.#reserve(getPackedLength(count, width) + READ_PADDING_BYTES);
    const view = this.#view;
    let at = this.length;
    let pendingWord = 0;
    let pendingBitCount = 0;
    for (let index = 0; index < count; index++) {
      const value = values[from + index];
      pendingWord |= value << pendingBitCount;
      pendingBitCount += width;
      if (pendingBitCount >= 32) {
        view.setInt32(at, pendingWord, LITTLE_ENDIAN);
        at += 4;
        pendingBitCount -= 32;
        pendingWord = value >>> (width - pendingBitCount);
      }
    }
    view.setInt32(at, pendingWord, LITTLE_ENDIAN);
    this.length += getPackedLength(count, width);
  }

  #reserve(extra: number): void {
    if (this.length + extra <= this.#bytes.length) return;
    const larger = Buffer.allocUnsafeSlow((this.length + extra) * 2);
    this.#bytes.copy(larger, 0, 0, this.length);
    this.#bytes = larger;
    this.#view = new DataView(larger.buffer);
  }
}

/** The bit width of the largest of `count` values, starting at `values[from]`. */
export function getBitWidth(values: Int32Array, count: number, from = 0): number {
  let combinedBits = 0;
  for (let index = 0; index < count; index++) combinedBits |= values[from + index];
  const width = 32 - Math.clz32(combinedBits);
  if (width > MAX_BITS) throw new RangeError(`A posting needs ${width} bits, and the format has ${MAX_BITS}.`);
  return width;
}

export function getPackedLength(count: number, width: number): number {
  return (count * width + 7) >>> 3;
}

/** The value at `index` of the packed array that starts at byte `start`. */
export function readPacked(view: DataView, start: number, index: number, width: number): number {
  const bit = index * width;
  return (view.getInt32(start + (bit >>> 3), LITTLE_ENDIAN) >>> (bit & 7)) & ((1 << width) - 1);
}

/** Reads `count` packed values into `values`, from its index `to` on. */
export function unpackValues(
  view: DataView,
  start: number,
  count: number,
  width: number,
  values: Int32Array,
  to = 0,
): void {
  for (let index = 0; index < count; index++) values[to + index] = readPacked(view, start, index, width);
}

/** The sum of the packed values at the indexes `[first, end)`. */
export function sumPacked(view: DataView, start: number, first: number, end: number, width: number): number {
  let sum = 0;
  if (width > 0) for (let index = first; index < end; index++) sum += readPacked(view, start, index, width);
  return sum;
}

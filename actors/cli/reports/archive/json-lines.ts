import { MIB } from '../../../../protocol/units.ts';

export const MAX_LINE_BYTES = 32 * MIB;

/** A line of JSON Lines or a WARC record. `number` is its position from 1, and `length` its size in bytes. */
export type InputEntry = { number: number; length: number } & ({ value: unknown } | { error: string });

const LINE_FEED = 0x0a;
const CARRIAGE_RETURN = 0x0d;

/**
 * Splits `chunks` into lines, and yields one array per chunk. JSON parsing is left to the domain actors, which run in
 * parallel.
 */
export async function* readJsonLines(chunks: AsyncIterable<Buffer>): AsyncGenerator<InputEntry[]> {
  let number = 0;
  let parts: Buffer[] = [];
  let length = 0;
  const appendPart = (part: Buffer): void => {
    length += part.length;
    // Stop buffering at `MAX_LINE_BYTES`, so that an oversized line cannot exhaust memory before it is rejected.
    if (length <= MAX_LINE_BYTES) parts.push(part);
  };
  const endLine = (): InputEntry => {
    const line =
      length > MAX_LINE_BYTES
        ? { number: ++number, length, error: `The line is longer than ${MAX_LINE_BYTES / MIB} MB.` }
        : { number: ++number, length, value: parts.length === 1 ? parts[0] : Buffer.concat(parts) };
    parts = [];
    length = 0;
    return line;
  };

  let isAfterCarriageReturn = false;
  for await (const chunk of chunks) {
    const lines: InputEntry[] = [];
    let start = 0;
    for (const end of findLineEnds(chunk)) {
      const isCrlfTail = isAfterCarriageReturn && end === start && chunk[end] === LINE_FEED;
      appendPart(chunk.subarray(start, end));
      if (!isCrlfTail) lines.push(endLine());
      isAfterCarriageReturn = chunk[end] === CARRIAGE_RETURN;
      start = end + 1;
    }
    appendPart(chunk.subarray(start));
    isAfterCarriageReturn &&= length === 0;
    yield lines;
  }
  yield [endLine()];
}

/** Returns the sorted offsets of CR and LF bytes, which never occur inside a multi-byte UTF-8 sequence. */
function findLineEnds(chunk: Buffer): Uint32Array {
  const ends: number[] = [];
  for (const byte of [LINE_FEED, CARRIAGE_RETURN]) {
    for (let offset = chunk.indexOf(byte); offset >= 0; offset = chunk.indexOf(byte, offset + 1)) ends.push(offset);
  }
  return new Uint32Array(ends).sort();
}

import { pipeline } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { MIB } from '../../../../protocol/units.ts';

export interface Input {
  format: 'warc' | 'json-lines';
  chunks: AsyncIterable<Buffer>;
}

const WARC_MAGIC = 'WARC/';
const GZIP_MAGIC = '\x1f\x8b';

/**
 * Decompresses `stream` if it is gzipped, and detects its format from the magic bytes, since standard input has no file
 * name.
 */
export async function openInput(stream: AsyncIterable<Buffer>): Promise<Input> {
  let [magic, chunks] = await peekMagic(stream);
  if (magic.startsWith(GZIP_MAGIC)) {
    // The callback can ignore errors, since they also propagate to the consumer of `chunks`.
    [magic, chunks] = await peekMagic(pipeline(chunks, createGunzip({ chunkSize: MIB / 4 }), () => undefined));
  }
  return { format: magic === WARC_MAGIC ? 'warc' : 'json-lines', chunks };
}

async function peekMagic(stream: AsyncIterable<Buffer>): Promise<[start: string, whole: AsyncIterable<Buffer>]> {
  const iterator = stream[Symbol.asyncIterator]();
  let first = Buffer.alloc(0);
  while (first.length < WARC_MAGIC.length) {
    const { done, value } = await iterator.next();
    if (done) break;
    first = Buffer.concat([first, value]);
  }
  async function* replayStream(): AsyncGenerator<Buffer> {
    yield first;
    yield* { [Symbol.asyncIterator]: () => iterator };
  }
  return [first.toString('latin1', 0, WARC_MAGIC.length), replayStream()];
}

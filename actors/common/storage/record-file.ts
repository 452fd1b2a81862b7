import { open } from 'node:fs/promises';
import { crc32 } from 'node:zlib';
import { KachiError } from '../../../protocol/errors.ts';
import { pack, unpack } from '../../../protocol/transport/codec.ts';

// Each record is its length and its CRC-32, 4 bytes each, then MessagePack. One of length 0 ends the file.
const HEADER_BYTES = 8;

/** Writes `records` to a new file with mode 0600, and resolves after fsync. */
export async function writeRecords(path: string, records: AsyncIterable<unknown>): Promise<void> {
  const file = await open(path, 'wx', 0o600);
  const appendRecord = (body: Buffer): Promise<void> => {
    const header = Buffer.alloc(HEADER_BYTES);
    header.writeUInt32LE(body.length, 0);
    header.writeUInt32LE(crc32(body), 4);
    return file.appendFile(Buffer.concat([header, body]));
  };
  try {
    for await (const record of records) await appendRecord(pack(record));
    await appendRecord(Buffer.alloc(0));
    await file.sync();
  } finally {
    await file.close();
  }
}

export async function* readRecords<Record>(path: string): AsyncGenerator<Record> {
  const file = await open(path);
  try {
    const { size } = await file.stat();
    let offset = 0;
    const readBytes = async (length: number): Promise<Buffer> => {
      if (offset + length > size)
        throw new KachiError('failed', `${path} is damaged: it is truncated at byte ${size}.`);
      const { buffer } = await file.read(Buffer.allocUnsafe(length), 0, length, offset);
      offset += length;
      return buffer;
    };
    for (;;) {
      const header = await readBytes(HEADER_BYTES);
      const body = await readBytes(header.readUInt32LE(0));
      const isValid = body.length === 0 ? offset === size : crc32(body) === header.readUInt32LE(4);
      if (!isValid) throw new KachiError('failed', `${path} is damaged: a record fails its checksum.`);
      if (body.length === 0) return;
      yield unpack<Record>(body);
    }
  } finally {
    await file.close();
  }
}

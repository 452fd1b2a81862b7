import { Readable } from 'node:stream';
import { brotliCompressSync, gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { openInput } from '../../../actors/cli/reports/archive/input.ts';
import { readWarc } from '../../../actors/cli/reports/archive/warc-reader.ts';

const concatBytes = (...parts) => Buffer.concat(parts.map((part) => Buffer.from(part)));
const createRecord = (type, uri, block) =>
  concatBytes(
    `WARC/1.0\r\nWARC-Type: ${type}\r\nWARC-Target-URI: ${uri}\r\nContent-Length: ${Buffer.byteLength(block)}\r\n\r\n`,
    block,
    '\r\n\r\n',
  );
const zipped = gzipSync('zipped');
const RECORDS = [
  createRecord('response', 'dns:a.example', '20260101\na.example. 60 IN A 192.0.2.1'),
  createRecord('request', 'http://a.example/', 'GET / HTTP/1.1\r\n\r\n'),
  createRecord(
    'response',
    '<http://a.example/chunked>',
    concatBytes(
      `HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nContent-Encoding: gzip\r\n\r\n${zipped.length.toString(16)}\r\n`,
      zipped,
      '\r\n0\r\n\r\n',
    ),
  ),
  createRecord('response', 'http://a.example/bad', 'not HTTP'),
  createRecord(
    'response',
    'http://a.example/br',
    concatBytes('HTTP/2 200\ncontent-encoding: br\n\n', brotliCompressSync('까치')),
  ),
  createRecord('conversion', 'http://a.example/wet', 'plain words'),
];
const EXPECTED = [
  'http://a.example/chunked zipped',
  '4 http://a.example/bad: The record contains no HTTP response.',
  'http://a.example/br 까치',
  'http://a.example/wet plain words',
];

async function readEntries(file, chunkBytes) {
  const chunks = [];
  for (let offset = 0; offset < file.length; offset += chunkBytes)
    chunks.push(file.subarray(offset, offset + chunkBytes));
  const input = await openInput(Readable.from(chunks));
  expect(input.format).toBe('warc');
  const results = [];
  for await (const [{ number, value, error }] of readWarc(input.chunks)) {
    results.push(error ? `${number} ${error}` : `${value.url} ${value.body}`);
  }
  return results;
}

test.each([1, 2, 3, 7, 64, 65_536])(
  'plain and gzipped WARC yield the same entries, in chunks of %i bytes',
  async (size) => {
    expect(await readEntries(concatBytes(...RECORDS), size)).toEqual(EXPECTED);
    expect(await readEntries(concatBytes(...RECORDS.map((record) => gzipSync(record))), size)).toEqual(EXPECTED);
  },
);

test.each([8, 40, 90])(
  'a WARC truncated by %i bytes yields the complete records and an error',
  async (missingBytes) => {
    expect(await readEntries(concatBytes(...RECORDS).subarray(0, -missingBytes), 100)).toEqual([
      ...EXPECTED.slice(0, 3),
      expect.stringMatching(/^6 .*truncated/),
    ]);
  },
);

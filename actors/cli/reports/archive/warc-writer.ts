import { hash, randomUUID } from 'node:crypto';
import { STATUS_CODES } from 'node:http';
import type { StoredPage } from '../../../../protocol/messages/reports.ts';
import { VERSION } from '../../../common/package.ts';

type Fields = [name: string, value: string][];

/** Headers that describe the transfer encoding. They do not apply to stored bodies, which are decoded. */
export const TRANSPORT_HEADERS = ['content-encoding', 'transfer-encoding', 'content-length'];
const BASE32 = 'ABCDEFGHIJKLMNOPQRSTUVWXYZ234567';

export function createInfoRecord(site: string): Buffer {
  const info: Fields = [
    ['software', `Kachi/${VERSION}`],
    ['format', 'WARC File Format 1.1'],
    ['isPartOf', site],
  ];
  return createRecord(
    'warcinfo',
    Date.now(),
    [['Content-Type', 'application/warc-fields']],
    Buffer.from(formatFields(info)),
  );
}

export function createResponseRecord({
  url,
  status,
  location,
  fetchedAt,
  headers,
  body = new Uint8Array(),
}: StoredPage): Buffer {
  const httpHeaders = Object.entries(headers ?? { location })
    .filter(([name]) => !TRANSPORT_HEADERS.includes(name))
    .flatMap(([name, values]): Fields => values?.split(/[\r\n]+/).map((value) => [name, value]) ?? []);
  const headerText = `HTTP/1.1 ${status} ${STATUS_CODES[status] ?? ''}\r\n${formatFields([...httpHeaders, ['content-length', String(body.length)]])}\r\n`;
  const fields: Fields = [
    ['WARC-Target-URI', url],
    ['WARC-Payload-Digest', computeDigest(body)],
    ['Content-Type', 'application/http; msgtype=response'],
  ];
  return createRecord(
    'response',
    fetchedAt ?? Date.now(),
    fields,
    Buffer.concat([Buffer.from(headerText, 'latin1'), body]),
  );
}

function createRecord(type: string, timestamp: number, fields: Fields, block: Buffer): Buffer {
  const warcHeaders: Fields = [
    ['WARC-Type', type],
    ['WARC-Record-ID', `<urn:uuid:${randomUUID()}>`],
    ['WARC-Date', new Date(timestamp).toISOString()],
    ...fields,
    ['WARC-Block-Digest', computeDigest(block)],
    ['Content-Length', String(block.length)],
  ];
  return Buffer.concat([Buffer.from(`WARC/1.1\r\n${formatFields(warcHeaders)}\r\n`), block, Buffer.from('\r\n\r\n')]);
}

function formatFields(fields: Fields): string {
  return fields.map(([name, value]) => `${name}: ${value}\r\n`).join('');
}

/** Returns the SHA-1 of `bytes` in base 32, the digest format of web archive indexes. */
function computeDigest(bytes: Uint8Array): string {
  const digits = BigInt(`0x${hash('sha1', bytes, 'hex')}`)
    .toString(32)
    .padStart(32, '0');
  return `sha1:${digits.replace(/./g, (digit) => BASE32[Number.parseInt(digit, 32)])}`;
}

import { Packr } from 'msgpackr';
import { getErrorMessage, KachiError } from '../errors.ts';

export type Encoding = 'msgpack' | 'json';

// Plain MessagePack, without msgpackr's record extension, so that any language can read it.
const OPTIONS = { useRecords: false, variableMapSize: true, int64AsType: 'number', skipValues: [undefined] } as const;
const packr = new Packr(OPTIONS);
const utf8 = new TextDecoder('utf-8', { fatal: true });

export function pack(value: unknown): Buffer {
  return packr.pack(value);
}

/** Decodes trusted bytes that Kachi encoded. Binary fields are views of `bytes`, not copies. */
export function unpack<T>(bytes: Uint8Array): T {
  return packr.unpack(bytes) as T;
}

/** Every message is a map, and no JSON text starts with one of MessagePack's map markers. */
export function detectMessageEncoding(bytes: Uint8Array): Encoding {
  const first = bytes[0];
  return (first >= 0x80 && first <= 0x8f) || first === 0xde || first === 0xdf ? 'msgpack' : 'json';
}

export function encode(value: unknown, encoding: Encoding): Uint8Array {
  return encoding === 'json' ? Buffer.from(JSON.stringify(value)) : pack(value);
}

/** Decodes an untrusted JSON or MessagePack message. An empty message is `{}`. */
export function decode(bytes: Uint8Array): unknown {
  if (bytes.length === 0) return {};
  const encoding = detectMessageEncoding(bytes);
  try {
    return encoding === 'json' ? JSON.parse(utf8.decode(bytes)) : unpack(bytes);
  } catch (error) {
    const format = encoding === 'json' ? 'JSON' : 'MessagePack';
    throw new KachiError('bad_request', `The message is not valid ${format}: ${getErrorMessage(error).slice(0, 200)}`);
  }
}

import { isUtf8 } from 'node:buffer';
import { TextDecoder } from '@exodus/bytes/encoding.js';
import { getEncoding } from 'encoding-sniffer';
import type { WebResponse } from '../http/fetcher.ts';

/** The encoding of a body that declares none and is not valid UTF-8. Only its ASCII bytes are decoded correctly. */
export const UNKNOWN_ENCODING = 'x-user-defined';

type Body = Pick<WebResponse, 'headers' | 'body'>;

/** `fallback` applies if the body declares no encoding and is not valid UTF-8. */
function detectEncoding({ headers, body }: Body, fallback = UNKNOWN_ENCODING): string {
  const encoding = getEncoding(body, {
    transportLayerEncodingLabel: /charset\s*=\s*["']?([^\s"';]+)/i.exec(headers['content-type'] ?? '')?.[1],
    defaultEncoding: isUtf8(body) ? 'utf-8' : fallback,
  });
  // No decoder exists for the encodings that browsers have withdrawn.
  return encoding === 'replacement' ? UNKNOWN_ENCODING : encoding;
}

/** Decodes a response body, and returns the detected encoding with it. */
export function decodeBody(response: Body, fallback?: string): { text: string; encoding: string } {
  const encoding = detectEncoding(response, fallback);
  return { text: new TextDecoder(encoding).decode(response.body), encoding };
}

const BYTE_ORDER_MARK = 0xef;

/** Returns the body as UTF-8 without a byte order mark. A body that already is so is not copied. */
export function transcodeToUtf8(response: Body, fallback?: string): { bytes: Buffer; encoding: string } {
  const { body } = response;
  const encoding = detectEncoding(response, fallback);
  const isPlainUtf8 = encoding.toLowerCase() === 'utf-8' && body[0] !== BYTE_ORDER_MARK;
  return { bytes: isPlainUtf8 ? body : Buffer.from(new TextDecoder(encoding).decode(body)), encoding };
}

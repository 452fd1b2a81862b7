import { formatMessage } from '../../../protocol/catalog/index.ts';
import { KachiError } from '../../../protocol/errors.ts';
import { decode } from '../../../protocol/transport/codec.ts';
import { KIB } from '../../../protocol/units.ts';
import { getHeader, type RequestContext } from './context.ts';
import { HttpError } from './errors.ts';

/** Fits a query of the maximum length in Hangul, where a percent-encoded character takes nine bytes. */
export const MAX_FORM_BYTES = 96 * KIB;

/** Rejects once the body exceeds `maxBytes`, with or without a `Content-Length` header. */
function readBody(context: RequestContext, maxBytes: number): Promise<Buffer> {
  const { incoming } = context.env;
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let length = 0;
    const rejectTooLarge = (): void =>
      reject(
        new KachiError('too_large', formatMessage('request.bodyTooLarge', { limit: maxBytes.toLocaleString('en') })),
      );
    const appendChunk = (chunk: Buffer): void => {
      length += chunk.length;
      if (length <= maxBytes) chunks.push(chunk);
      else {
        incoming.off('data', appendChunk).pause();
        rejectTooLarge();
      }
    };
    if (Number(getHeader(context, 'content-length')) > maxBytes) return rejectTooLarge();
    incoming
      .on('data', appendChunk)
      .on('end', () => resolve(Buffer.concat(chunks)))
      .on('error', () => reject(new KachiError('bad_request', formatMessage('request.truncated'))));
  });
}

export async function readJsonBody(context: RequestContext, maxBytes: number): Promise<unknown> {
  return decode(await readBody(context, maxBytes));
}

export type Form = Partial<Record<string, string>>;

/** The fields of the query string and, for a POST, of the form. An empty field counts as absent. */
export async function readForm(context: RequestContext): Promise<Form> {
  const fields = [...new URL(context.req.url).searchParams];
  const formBody = context.req.method === 'POST' ? (await readBody(context, MAX_FORM_BYTES)).toString() : '';
  return Object.fromEntries([...fields, ...new URLSearchParams(formBody)].filter(([, value]) => value.trim()));
}

export function requirePost(context: RequestContext): void {
  if (context.req.method === 'POST') return;
  throw new HttpError('bad_request', formatMessage('request.postRequired'), {
    status: 405,
    headers: { allow: 'POST' },
  });
}

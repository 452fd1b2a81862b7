import { MAX_URL_LENGTH } from '../../../protocol/units.ts';
import '@exodus/bytes/encoding.js';
import { percentEncodeAfterEncoding } from '@exodus/bytes/whatwg.js';
import { normaliseUrl, stripTrackingParameters } from './urls.ts';

/** Longer references, such as inline images, are not worth parsing. */
const MAX_REFERENCE_LENGTH = 2 * MAX_URL_LENGTH;

/** Resolves `href` against `base` to a normalised URL without tracking parameters. `encoding` is the page's. */
export function resolveLink(href: string, base: string, encoding = 'utf-8'): string | undefined {
  if (href.length > MAX_REFERENCE_LENGTH) return undefined;
  const query = href.indexOf('?');
  // A browser encodes the path in UTF-8, but the query in the page's encoding.
  const isLegacy = query >= 0 && !/^(utf-|replacement)/i.test(encoding);
  const encoded = isLegacy
    ? href.slice(0, query) +
      href.slice(query).replace(/[^\0-~]+/g, (text) => percentEncodeAfterEncoding(encoding, text, ''))
    : href;
  const url = normaliseUrl(encoded, base);
  return url && stripTrackingParameters(url);
}

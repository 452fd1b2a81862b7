import { isIP } from 'node:net';
import { z } from 'zod';
import { formatMessage } from '../catalog/index.ts';
import { MAX_URL_LENGTH } from '../units.ts';
import { formatValue } from '../validation.ts';

/** A schema for a string or number that `parse` accepts. Its error names what is `expected`. */
function createParsedSchema<T>(expected: string, parse: (text: string) => T | undefined) {
  return z
    .union([z.string(), z.number()], { error: formatMessage('validation.expected', { expected }) })
    .transform((value, context): T => {
      const result = parse(String(value).trim());
      if (result === undefined)
        context.addIssue(formatMessage('validation.mismatch', { expected, value: formatValue(value) }));
      return result ?? z.NEVER;
    });
}

const UNIT_MS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };

/** Parsed as milliseconds. A number other than 0 needs a unit. */
export const duration = createParsedSchema(formatMessage('validation.duration'), (text) => {
  if (/^0+(\.0+)?$/.test(text)) return 0;
  const [, amount, unit] = /^(\d+\.?\d*|\.\d+)\s*(ms|s|m|h|d)$/.exec(text) ?? [];
  return unit ? Number(amount) * UNIT_MS[unit] : undefined;
});

const UNIT_BYTES: Record<string, number> = { kb: 2 ** 10, mb: 2 ** 20, gb: 2 ** 30, tb: 2 ** 40 };

/** Parsed as bytes. */
export const size = createParsedSchema('a size with its unit, such as 512KB, 64MB or 2GB', (text) => {
  const [, amount, unit] = /^(\d+\.?\d*)\s*([kmgt]b)$/.exec(text.toLowerCase().replace('ib', 'b')) ?? [];
  return unit ? Math.round(Number(amount) * UNIT_BYTES[unit]) : undefined;
});

/** Also takes digits as text, which is how the environment and the command line give them. */
export function wholeNumber(min: number, max = Number.MAX_SAFE_INTEGER) {
  const expected =
    max === Number.MAX_SAFE_INTEGER
      ? formatMessage('validation.minInteger', { min: min })
      : formatMessage('validation.integerRange', { min: min, max: max });
  return createParsedSchema(expected, (text) => {
    const value = /^\d+$/.test(text) ? Number(text) : Number.NaN;
    return value >= min && value <= max ? value : undefined;
  });
}

/** Also takes the spellings that YAML 1.1 had for the two values. */
export const flag = z.union([z.boolean(), z.stringbool()], { error: 'must be true or false' });

export interface ListenAddress {
  host: string;
  port: number;
}

/** A bare port listens on loopback. */
export const listenAddress = createParsedSchema(
  'an address and port such as "127.0.0.1:7700"',
  (text): ListenAddress | undefined => {
    const [, host = '127.0.0.1', port] = /^(?:(\[[\da-f:]+\]|[\w.-]+):)?(\d{1,5})$/i.exec(text) ?? [];
    return port && Number(port) < 65_536 ? { host: host.replace(/^\[|\]$/g, ''), port: Number(port) } : undefined;
  },
);

/** Parsed as `address/bits`. */
export const addressRange = createParsedSchema('an IP address or a range such as 10.1.0.0/16', (text) => {
  const [, address = '', bits] = /^([^/]+)(?:\/(\d+))?$/.exec(text) ?? [];
  const width = { 4: 32, 6: 128 }[isIP(address)];
  return width && Number(bits ?? width) <= width ? `${address}/${bits ?? width}` : undefined;
});

/** Why `text` is not a URL that Kachi can fetch or index, or undefined if it is one. */
export function getUrlError(text: string): string | undefined {
  if (!/^https?:\/\//i.test(text)) return formatMessage('validation.urlScheme', { value: formatValue(text) });
  const url = URL.parse(text);
  if (!url) return formatMessage('validation.invalidUrl', { value: formatValue(text) });
  if (url.href.length > MAX_URL_LENGTH) return formatMessage('validation.urlTooLong', { limit: MAX_URL_LENGTH });
  if (url.username || url.password) return formatMessage('validation.urlCredentials');
  return undefined;
}

export const webUrl = z
  .string()
  .trim()
  .superRefine((text, context) => {
    const problem = getUrlError(text);
    if (problem) context.addIssue(problem);
  });

/** A name that is valid in a NATS subject, a bucket name and a directory name. */
export const simpleName = z.string().regex(/^[A-Za-z0-9_-]{1,48}$/, formatMessage('validation.simpleName'));

/** Options for a schema whose value may be a secret, so that an error never shows it. */
export function hideValueInErrors(expected: string): { error(issue: { code: string }): string | undefined } {
  return {
    error: ({ code }) => (code === 'invalid_type' ? formatMessage('validation.expected', { expected }) : undefined),
  };
}

import { domainToASCII } from 'node:url';
import { z } from 'zod';
import { formatMessage } from '../catalog/index.ts';
import { formatValue } from '../validation.ts';
import { flag, wholeNumber } from './values.ts';

const MAX_ADDRESS_LENGTH = 254;
const ADDRESS = /^([\p{L}\p{N}!#$%&'*+/=?^_`{|}~.-]{1,64})@([\p{L}\p{M}\p{N}.-]+)$/u;
const NAMED_ADDRESS = /^"?([^<>\p{Cc}]*?)"?\s*<([^<>]*)>$/u;

/** One bare address with its domain in lower-case ASCII, or undefined if `text` is anything else. */
function parseAddress(text: string): string | undefined {
  const addressSpec = NAMED_ADDRESS.exec(text)?.[2] ?? text.replace(/^mailto:/i, '');
  const [, user, host = ''] = ADDRESS.exec(addressSpec.normalize('NFC')) ?? [];
  const domain = domainToASCII(host);
  return user && domain && !/^\.|\.\.|\.$/.test(domain) ? `${user}@${domain}` : undefined;
}

const addressText = z
  .string()
  .trim()
  .max(MAX_ADDRESS_LENGTH, { abort: true })
  .superRefine((text, context) => {
    if (!parseAddress(text)) context.addIssue(formatMessage('validation.mailAddress', { value: formatValue(text) }));
  });

/** Also accepts an address with a display name or a `mailto:` prefix. */
export const mailAddress = addressText.transform((text) => parseAddress(text) as string);

const sender = addressText.transform((text) => ({
  name: NAMED_ADDRESS.exec(text)?.[1] ?? 'Kachi',
  address: parseAddress(text) as string,
}));

/** The value is never shown, since it may hold a password. */
const smtpUrl = z
  .string()
  .trim()
  .refine(
    (text) => /^smtps?:\/\//i.test(text) && Boolean(URL.parse(text)?.hostname),
    'must be a URL such as smtp://host:587 or smtps://user:password@host, with special characters percent-encoded',
  );

export const mailLanguage = z.enum(['en', 'ko']);
export type MailLanguage = z.output<typeof mailLanguage>;

const mailSettings = z.strictObject({
  smtp: smtpUrl
    .optional()
    .describe(
      'The mail server, as `smtp://host:587` or `smtps://user:password@host`. ' +
        'Unset: mail is written as .eml files to `mail/` in the data directory.',
    ),
  from: sender.prefault('kachi@localhost').describe('The sender, as `address` or `Name <address>`.'),
  language: mailLanguage
    .default('en')
    .describe('The language of notifications, `en` or `ko`, unless a subscriber chose one.'),
});
export type MailSettings = z.output<typeof mailSettings>;

const alertsSettings = z.strictObject({
  visitors: flag.default(false).describe('Let visitors of the web pages ask for watches and profiles by mail.'),
  visitorLimit: wholeNumber(1).prefault(1000).describe("The maximum total number of visitors' watches and profiles."),
});

export const alertsSections = { mail: mailSettings.prefault({}), alerts: alertsSettings.prefault({}) };

import { z } from 'zod';
import { formatMessage } from '../catalog/index.ts';
import { duration } from '../settings/values.ts';
import { defineEndpoint } from '../transport/endpoint.ts';

/** For requests whose duration depends on external sites. Heartbeats still detect a dead actor within seconds. */
export const LONG_REQUEST_TIMEOUT_MS = 24 * 3_600_000;
const MAX_INTERVAL_MS = 366 * 24 * 3_600_000;
const MAX_SAVED_QUERY_LENGTH = 1000;
const MAX_PATH_LENGTH = 200;

/** The gateway paths that notifications link to. Each is followed by a token. */
export const LINK_PATHS = { unsubscribe: '/unsubscribe/', confirm: '/confirm/', feed: '/feed/' } as const;

/** The subdirectory of the data directory to which mail is written if no mail server is set. */
export const MAIL_DIRECTORY = 'mail';

export const interval = duration
  .refine((ms) => ms >= 1000 && ms <= MAX_INTERVAL_MS, formatMessage('validation.interval'))
  .transform(Math.round);

export const replace = z.boolean().default(true).describe('False: fail if it exists with other options.');

export const savedQuery = z.string().trim().min(1).max(MAX_SAVED_QUERY_LENGTH).normalize('NFC');

/** Parsing trims each segment and removes empty ones. */
export const subjectPath = z
  .string()
  .max(MAX_PATH_LENGTH)
  .transform((text) =>
    text
      .normalize('NFC')
      .split('/')
      .map((name) => name.replace(/[\s\p{Cc}]+/gu, ' ').trim())
      .filter(Boolean)
      .join('/'),
  )
  .refine((path) => path !== '' && !/(^|\/)\.\.?(\/|$)/.test(path), formatMessage('validation.subjectPath'));

export const delivery = z.object({
  sent: z.int().describe('Notifications that a mail server or a webhook accepted.'),
  files: z.array(z.string()).describe('The files written to `mail/` in the data directory, if no SMTP server is set.'),
  waiting: z.int().describe('Notifications that could not be delivered, and will be retried.'),
  errors: z.array(z.string()).describe('The first few delivery errors.'),
});
export type Delivery = z.output<typeof delivery>;

const noticeFeed = defineEndpoint({
  subject: 'notice.feed',
  summary: "Returns a subscriber's latest notifications, newest first, for an Atom feed.",
  access: 'operator',
  request: z.strictObject({ token: z.string().max(200).describe('The last part of `feedUrl`.') }),
  reply: z.object({
    id: z.string().describe('A permanent URN.'),
    title: z.string(),
    entries: z.array(
      z.object({
        id: z.string().describe('A permanent URN.'),
        title: z.string(),
        url: z.string().describe('The page that changed, or the first new result.'),
        at: z.number(),
        html: z.string().describe('The body, with all text from pages and users escaped.'),
      }),
    ),
  }),
});

export const NOTICES_API = { noticeFeed };

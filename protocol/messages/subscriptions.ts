import { z } from 'zod';
import { formatMessage } from '../catalog/index.ts';
import { mailAddress, mailLanguage } from '../settings/alerts.ts';
import { duration, webUrl } from '../settings/values.ts';
import { defineEndpoint, MAX_KEY_LENGTH } from '../transport/endpoint.ts';
import { delivery, interval, LONG_REQUEST_TIMEOUT_MS, replace, savedQuery, subjectPath } from './notifications.ts';

const MAX_PATTERN_LENGTH = 1000;
const MAX_PATTERNS = 32;

export const VISITOR_INTERVALS = ['1h', '1d', '7d'] as const;
export type VisitorInterval = (typeof VISITOR_INTERVALS)[number];

const recipientFields = {
  email: mailAddress.optional().describe('Mail the notifications to this address.'),
  webhook: webUrl.optional().describe('Or POST them, as JSON, to this URL.'),
  feed: z.string().trim().min(1).max(100).optional().describe('Or only list them, in the Atom feed of this name.'),
};

const subscriptionRequest = {
  ...recipientFields,
  every: interval.prefault('1d').describe('The check interval, such as `15m`, `1h` or `7d`.'),
  language: mailLanguage.optional().describe('`en` or `ko`. Unset: `mail.language`.'),
  replace,
};

const subscription = z.object({
  id: z.string(),
  email: z.string().optional(),
  webhook: z.string().optional(),
  feed: z.string().optional(),
  feedUrl: z.string().describe("The secret address of the subscriber's Atom feed."),
  everyMs: z.number(),
  isVisitor: z.boolean().describe('A visitor of the web pages asked for it.'),
  keyName: z.string().optional().describe('The key that the visitor had signed in with.'),
  checkedAt: z.number().optional().describe('Times are milliseconds since 1970.'),
  changedAt: z.number().optional().describe('When it last produced a notification.'),
  dueAt: z.number(),
  problem: z.string().optional().describe('Why the last check failed, if it did.'),
  deliveryProblem: z.string().optional().describe('Why one of its notifications has not been delivered.'),
});
export type Subscription = z.output<typeof subscription>;

const watch = subscription.extend({
  url: z.string(),
  selector: z.string().optional(),
  ignore: z.array(z.string()),
  exact: z.boolean(),
});
export type Watch = z.output<typeof watch>;

const profile = subscription.extend({
  query: z.string().optional(),
  subject: z.string().optional(),
  engines: z.array(z.string()).optional(),
});
export type Profile = z.output<typeof profile>;

const pattern = z
  .string()
  .min(1)
  .max(MAX_PATTERN_LENGTH)
  .superRefine((text, context) => {
    try {
      new RegExp(text);
    } catch (error) {
      context.addIssue(formatMessage('validation.regularExpression', { cause: (error as Error).message }));
    }
  });

const selection = {
  target: z.string().trim().min(1).optional().describe('An id, or the URL, query or subject. Unset: all.'),
  email: mailAddress.optional().describe('Only those of this address.'),
};
export interface Selection {
  target?: string;
  email?: string;
}

const paging = {
  offset: z.int().min(0).default(0).describe('How many to skip.'),
  limit: z.int().min(1).optional().describe('How many to return. Unset: all.'),
};

const removal = z.strictObject({ ...selection, target: selection.target.unwrap().describe('What to remove.') });

const runSummary = z.object({
  checked: z.int().describe('How many were checked.'),
  changed: z.int().describe('How many had changes or new results.'),
  problems: z.array(z.object({ id: z.string(), target: z.string(), reason: z.string() })),
  delivery,
});
export type RunSummary = z.output<typeof runSummary>;

const addWatch = defineEndpoint({
  subject: 'watch.add',
  summary: 'Watches a page for changes, and takes its baseline. Adding it again changes its options.',
  access: 'operator',
  timeoutMs: LONG_REQUEST_TIMEOUT_MS,
  request: z.strictObject({
    url: webUrl.describe('The page. Its origin may be a private address.'),
    ...subscriptionRequest,
    selector: z
      .string()
      .trim()
      .min(1)
      .max(MAX_PATTERN_LENGTH)
      .optional()
      .describe('A CSS selector for the part of the page to compare.'),
    ignore: z.array(pattern).max(MAX_PATTERNS).default([]).describe('Regular expressions for text to ignore.'),
    exact: z.boolean().default(false).describe('Count volatile values, such as clocks and tokens, as changes too.'),
    wait: duration.prefault('30s').describe('How long the reply may wait for the baseline.'),
  }),
  reply: watch,
});

const listWatches = defineEndpoint({
  subject: 'watch.list',
  summary: 'Lists watches, oldest first.',
  access: 'operator',
  timeoutMs: LONG_REQUEST_TIMEOUT_MS,
  request: z.strictObject({ ...selection, ...paging }),
  reply: z.object({ watches: z.array(watch), total: z.int() }),
});

const removeWatch = defineEndpoint({
  subject: 'watch.remove',
  summary: 'Removes a watch, or every watch of a URL.',
  access: 'operator',
  timeoutMs: LONG_REQUEST_TIMEOUT_MS,
  request: removal,
  reply: z.object({ removed: z.int() }),
});

const checkWatches = defineEndpoint({
  subject: 'watch.check',
  summary: 'Checks watches now, and replies when delivery of their notifications has been attempted.',
  access: 'operator',
  timeoutMs: LONG_REQUEST_TIMEOUT_MS,
  request: z.strictObject(selection),
  reply: runSummary,
});

const addProfile = defineEndpoint({
  subject: 'profile.add',
  summary:
    'Adds a profile, which is a saved query or a subscription to a subject. Its current results are the baseline.',
  access: 'operator',
  timeoutMs: LONG_REQUEST_TIMEOUT_MS,
  request: z.strictObject({
    query: savedQuery.optional().describe('The query. All of its words must match.'),
    subject: subjectPath.optional().describe('Or the subject to follow.'),
    engines: z.array(z.string()).min(1).optional().describe('The engines to search. Unset: all.'),
    ...subscriptionRequest,
    afterRefresh: z
      .boolean()
      .default(true)
      .describe('Run it after each refresh of its subject too, not only at `every`.'),
  }),
  reply: profile,
});

const listProfiles = defineEndpoint({
  subject: 'profile.list',
  summary: 'Lists profiles, oldest first.',
  access: 'operator',
  timeoutMs: LONG_REQUEST_TIMEOUT_MS,
  request: z.strictObject({ ...selection, ...paging }),
  reply: z.object({ profiles: z.array(profile), total: z.int() }),
});

const removeProfile = defineEndpoint({
  subject: 'profile.remove',
  summary: 'Removes a profile, or every profile of a query or subject.',
  access: 'operator',
  timeoutMs: LONG_REQUEST_TIMEOUT_MS,
  request: removal,
  reply: z.object({ removed: z.int() }),
});

const runProfiles = defineEndpoint({
  subject: 'profile.run',
  summary: 'Runs profiles now, and replies when delivery of their digests has been attempted.',
  access: 'operator',
  timeoutMs: LONG_REQUEST_TIMEOUT_MS,
  request: z.strictObject(selection),
  reply: runSummary,
});

const subscribe = defineEndpoint({
  subject: 'subscription.request',
  summary: 'Mails a visitor a link that confirms a watch or a profile. Needs `alerts.visitors`, or it is `denied`.',
  access: 'operator',
  request: z.strictObject({
    email: mailAddress.describe("The visitor's address."),
    url: webUrl.optional().describe('A page to watch: a public one, or one that `key` reads in the index.'),
    query: savedQuery.optional().describe('Or a query to save.'),
    subject: subjectPath.optional().describe('Or a subject to follow.'),
    every: z.enum(VISITOR_INTERVALS).default('1d').describe('The check interval.'),
    language: subscriptionRequest.language,
    key: z
      .string()
      .max(MAX_KEY_LENGTH)
      .optional()
      .describe("The visitor's key or session, whose rights the alert has. Unset: public collections only."),
  }),
  reply: z.object({}),
});

const tokenRequest = z.strictObject({ token: z.string().max(200).describe('The last part of the link in a mail.') });
const tokenTargets = z.object({
  subscriptions: z
    .array(z.object({ kind: z.enum(['watch', 'query', 'subject']), target: z.string() }))
    .describe('The subscriptions that the token refers to. Empty once they have been removed.'),
});
export type TokenTargets = z.output<typeof tokenTargets>['subscriptions'];

const describeToken = defineEndpoint({
  subject: 'subscription.describe',
  summary: 'Returns the subscriptions that a confirmation or unsubscribe link refers to. It changes nothing.',
  access: 'operator',
  request: tokenRequest,
  reply: tokenTargets,
});

const confirmSubscription = defineEndpoint({
  subject: 'subscription.confirm',
  summary: 'Starts the watch or profile that a visitor asked for.',
  access: 'operator',
  timeoutMs: 60_000,
  request: tokenRequest,
  reply: tokenTargets.extend({ feedUrl: z.string() }),
});

const unsubscribe = defineEndpoint({
  subject: 'subscription.cancel',
  summary: 'Removes the watch, or the profiles, that a notification came from.',
  access: 'operator',
  request: tokenRequest,
  reply: tokenTargets,
});

export const SUBSCRIPTIONS_API = {
  addWatch,
  listWatches,
  removeWatch,
  checkWatches,
  addProfile,
  listProfiles,
  removeProfile,
  runProfiles,
  subscribe,
  describeToken,
  confirmSubscription,
  unsubscribe,
};

import { z } from 'zod';
import { defineEndpoint, definePublicEndpoint } from '../transport/endpoint.ts';
import {
  delivery,
  interval,
  LONG_REQUEST_TIMEOUT_MS,
  NOTICES_API,
  replace,
  savedQuery,
  subjectPath,
} from './notifications.ts';
import { highlight } from './query.ts';
import { SUBSCRIPTIONS_API } from './subscriptions.ts';

export const MAX_SUBJECT_HITS = 200;

const subject = z.object({
  path: z.string().describe('The names from the root of the tree to the subject, joined by `/`.'),
  name: z.string().describe('The last segment of `path`.'),
  query: z.string().optional().describe('Unset for a heading, which only groups other subjects.'),
  count: z.int().describe('How many of the stored results are still public.'),
  isTruncated: z.boolean().describe(`The query has more results than the best ${MAX_SUBJECT_HITS}, which are stored.`),
  refreshedAt: z.number().optional().describe('When the results were last refreshed, in milliseconds since 1970.'),
  problem: z.string().optional().describe('Why the last refresh failed, if it did. Only the operator gets it.'),
});
export type Subject = z.output<typeof subject>;

const storedHit = z.object({
  url: z.string(),
  title: z.string(),
  snippet: z.string(),
  highlights: z.array(highlight),
  engines: z.array(z.string()),
});
export type StoredHit = z.output<typeof storedHit>;

const path = subjectPath.describe('The subject, such as `Science/Astronomy`.');

const listSubjects = definePublicEndpoint({
  subject: 'subject.list',
  summary: 'Lists the subjects, which are shared saved queries arranged in a tree. Each precedes its descendants.',
  scope: 'collections',
  request: z.strictObject({}),
  reply: z.object({ subjects: z.array(subject) }),
});

const showSubject = definePublicEndpoint({
  subject: 'subject.show',
  summary: "Returns a subject's stored results and its children.",
  scope: 'collections',
  request: z.strictObject({
    path,
    limit: z.int().min(0).max(MAX_SUBJECT_HITS).default(20).describe('How many hits to return.'),
    offset: z.int().min(0).default(0).describe('How many hits to skip.'),
  }),
  reply: subject.extend({ hits: z.array(storedHit), children: z.array(subject) }),
});

const addSubject = defineEndpoint({
  subject: 'subject.add',
  summary: 'Adds or updates a subject, and runs its query.',
  access: 'operator',
  timeoutMs: LONG_REQUEST_TIMEOUT_MS,
  request: z.strictObject({
    path,
    query: savedQuery.optional().describe('The query. All of its words must match. Unset: the last segment of `path`.'),
    engines: z.array(z.string()).min(1).optional().describe('The engines to search. Unset: all.'),
    every: interval.prefault('1d').describe('How often to refresh it.'),
    replace,
  }),
  reply: subject,
});

const removeSubject = defineEndpoint({
  subject: 'subject.remove',
  summary: 'Removes a subject and its descendants. Their subscribers get a final notification.',
  access: 'operator',
  timeoutMs: LONG_REQUEST_TIMEOUT_MS,
  request: z.strictObject({ path }),
  reply: z.object({
    removed: z.int(),
    followers: z.int().describe('The number of profiles that were removed with them.'),
    delivery,
  }),
});

const refreshSubjects = defineEndpoint({
  subject: 'subject.refresh',
  summary: "Refreshes subjects now, and replies when delivery of their subscribers' digests has been attempted.",
  access: 'operator',
  timeoutMs: LONG_REQUEST_TIMEOUT_MS,
  request: z.strictObject({ path: subjectPath.optional().describe('This subject and its descendants. Unset: all.') }),
  reply: z.object({ subjects: z.array(subject), delivery }),
});

export const ALERTS_API = {
  ...SUBSCRIPTIONS_API,
  ...NOTICES_API,
  listSubjects,
  showSubject,
  addSubject,
  removeSubject,
  refreshSubjects,
};

export interface AlertsStatusFields {
  state: 'ready';
  watches: number;
  /** The number of subscribers (addresses, webhooks and feeds) with saved queries. */
  readers: number;
  subjects: number;
  /** The number of notifications in the outbox. */
  waiting: number;
  /** Counters of this actor since it started. `profileRuns` counts the runs of saved queries. */
  checks: number;
  profileRuns: number;
  sent: number;
}

// The records that alerts actors store in JetStream; runtime/state/tables.ts lists their tables and keys. MessagePack
// stores property names, so renaming one here needs a migration.

import type { StoredHit } from '../../protocol/messages/alerts.ts';
import type { SUBSCRIPTIONS_API, TokenTargets, VisitorInterval } from '../../protocol/messages/subscriptions.ts';
import type { MailLanguage } from '../../protocol/settings/alerts.ts';
import type { ParsedRequestOf } from '../../protocol/transport/endpoint.ts';
import type { KeyReference } from '../runtime/access-control.ts';

// Jobs and subscriptions

/** A record that `JobScheduler` runs at `dueAt`. */
export interface Job {
  dueAt: number;
  /** The lease of the run in progress: the actor's `claimantId`, and the expiry time. */
  claim?: { by: string; until: number };
}

/** Exactly one of these is set. */
export interface Recipient {
  email?: string;
  webhook?: string;
  feed?: string;
}

/** Who created a subscription: the operator, an anonymous visitor, or a visitor who signed in with `apiKey`. */
export interface Creator {
  isVisitor: boolean;
  apiKey?: KeyReference;
}

/** The fields that watches and saved queries share. */
export interface SubscriptionRecord extends Creator {
  to: Recipient;
  /** The interval between runs. */
  everyMs: number;
  language?: MailLanguage;
  createdAt: number;
  checkedAt?: number;
  changedAt?: number;
  /** The error message of the last run. */
  problem?: string;
}

export type SubscribeRequest = ParsedRequestOf<typeof SUBSCRIPTIONS_API.subscribe>;

/** A visitor's request. It is kept until `dueAt` even once confirmed, so that its link can be opened twice. */
export interface PendingSubscription extends Job {
  /** The request. */
  wish: SubscribeRequest;
  apiKey?: KeyReference;
  salt: string;
  isMailed: boolean;
  isConfirmed?: boolean;
}

// Watches

export interface DiffRules {
  /** Regular expressions for text that is excluded from the comparison. */
  ignore: string[];
  /** Volatile values are compared too. */
  exact: boolean;
}

/** The HTTP validators of the last response that was fetched in full. */
export interface Validators {
  /** The final URL, after redirects. */
  url: string;
  etag?: string;
  /** The Last-Modified header. */
  modified?: string;
  /** The Content-Length header. */
  length?: string;
  /** The server answers a conditional GET with the whole page, so HEAD is cheaper. */
  prefersHead: boolean;
  /** The number of conditional checks since that response. */
  cheapChecks: number;
}

export interface WatchRecord extends Job, SubscriptionRecord, DiffRules {
  url: string;
  selector?: string;
  validators?: Validators;
  /** The hash of the last body that needs no further comparison, so that an identical body is not parsed. */
  bodyHash?: string;
  /** The field that version 0.1.0 stored instead of `bodyHash`. */
  checksum?: string;
  /** The current run of consecutive failures. `isTold`: its `failure` notification was enqueued. */
  failing?: { since: number; count: number; isTold: boolean };
}

/** The text that the next check compares with. It has its own row, since a `WatchRecord` is rewritten at every check. */
export interface Baseline {
  revision: string;
  /** Compressed. */
  text: Uint8Array;
  /** Unset in a baseline from version 0.1.0, whose text lacks the labels of input buttons. */
  fetchedAt?: number;
  /** It was fetched with the rights of the watch's `apiKey`. */
  usesKey?: boolean;
}

// Saved queries and subjects

export interface SavedQueryRecord extends SubscriptionRecord {
  /** Exactly one of `query` and `subject` is set. */
  query?: string;
  subject?: string;
  engines?: string[];
  /** It also runs after each refresh of `subject`. */
  afterRefresh?: boolean;
}

/** A subscriber's saved queries are one job, so that those which are due together make one digest. */
export interface SubscriberSchedule extends Job {
  /** The due time of each saved query, by subscription id. */
  due: Record<string, number>;
}

/** The hits that a saved query has already found. */
export interface SeenHits {
  /** Their URL hashes, oldest first. */
  marks: number[];
  /** The missing engines, which have not yet returned their baseline. */
  lacking: string[];
}

export interface QuerySpec {
  query: string;
  engines?: string[];
}

export interface QueryResults {
  hits: StoredHit[];
  /** The missing engines, whose results are absent or partial. */
  lacking: string[];
  problem?: string;
}

export interface SubjectRecord extends Job, QuerySpec {
  /** The interval between refreshes. */
  everyMs: number;
  refreshedAt?: number;
  /** The error message of the last refresh. */
  problem?: string;
}

export interface SubjectResults extends QueryResults {
  /** The serialized `QuerySpec` that produced `hits`. */
  source: string;
  /** The query had more hits than were stored. */
  isTruncated?: boolean;
}

// Notifications

/** One line of a diff. A `gap` replaces unchanged lines. */
export interface DiffLine {
  type: 'added' | 'removed' | 'same' | 'gap';
  text: string;
  /** Highlights: `[start, end)` of the words that differ from the line's other version. */
  marks?: [number, number][];
}

export interface DigestSection {
  /** The saved query's subscription key. */
  key: string;
  /** Its query or subject. */
  name: string;
  hits: { url: string; title: string; snippet: string }[];
}

/** `key` is a subscription key. `omitted` and `postponed` are counts. `wish` is the subscription to confirm. */
export type NotificationContent =
  | { kind: 'change'; key: string; url: string; title: string; lines: DiffLine[]; omitted: number }
  | { kind: 'failure'; key: string; url: string; reason: string; since: number }
  | { kind: 'digest'; sections: DigestSection[]; postponed: number }
  | { kind: 'ended'; key: string; subject: string }
  | { kind: 'confirmation'; key: string; wish: TokenTargets[number]; every?: VisitorInterval };

/** The user docs and the protocol call it a notice. */
export interface Notification {
  /** A hash of the event that it reports, so that a step which is repeated after a crash creates no duplicate. */
  id: string;
  to: Recipient;
  language?: MailLanguage;
  content: NotificationContent;
  /** The key whose rights were used to read the content. */
  apiKey?: KeyReference;
}

export interface DatedNotification extends Notification {
  /** The time at which it was first stored. */
  at: number;
}

export interface DeliveryRecord {
  /** `written`: to `file` in the mail directory. `dropped`: it needed no delivery, or was permanently rejected. */
  outcome: 'sent' | 'written' | 'dropped';
  file?: string;
}

export interface StoredNotification extends DatedNotification {
  /** It is in its audience's feed. */
  isListed: boolean;
  /** The delivery record, once no further attempt is needed. */
  receipt?: DeliveryRecord;
}

export interface OutboxEntry extends Job {
  /** `mail`, or a webhook's origin. */
  route: string;
  /** The keys of the subscriptions that produced the notification. */
  sources: string[];
  error?: string;
  /** `error` without addresses or host names, for the actor's status, which the query user can read. Unset: omitted there. */
  summary?: string;
}

// The registry of JetStream tables. A row's key in its bucket is `TABLE.KEY`, and its value is MessagePack. The names
// are stored in the buckets, in snapshots and in backups, so changing one needs a migration. Each comment is
// "key → value", and each group names the code that uses its tables.

/** The tables of the durable bucket, `kachi-state`. */
export const TABLES = {
  // Every process, through the fields of `ClusterState`.
  /** Store id → `StoreRecord`, for every store that holds pages, running or not. */
  stores: 'store',
  /** Store id → `DecommissionReason`, once all of its domains have new owners. */
  retiredStores: 'retired',
  /** Id of a retired store → `MigrationRecord`. */
  migrations: 'migration',
  /** Domain → `Ownership`. */
  owners: 'owner',
  /** `current` → `Layout` of the index. */
  layouts: 'layout',
  /** Backup id → `true`, for each backup that was taken from this cluster or restored into it. */
  backups: 'backup',
  /** Machine → `Repair[]`, oldest first. */
  repairs: 'repair',
  /** Machine → `ProcessExit[]`, oldest first. */
  exits: 'exit',
  /** Machine → `Status[]` of the actors that its supervisor runs. */
  expectedActors: 'roll',

  // Every process, through `AccessControl`.
  /** Key name → `KeyRecord`. */
  apiKeys: 'key',
  /** Hash of the session's secret → `SessionRecord`. */
  sessions: 'session',
  /** `token` → the operator's token. */
  operatorToken: 'gateway',

  // Domain actors.
  /** Crawl id → `CrawlRecord`. */
  crawls: 'crawl',
  /** `CRAWL_ID CHUNK_INDEX` → `Seed[]`. */
  seeds: 'seeds',
  /** `CRAWL_ID RESTARTED_AT BUDGET` → the number of fetches that the stores have reserved from that budget. */
  budgets: 'budget',
  /** Domain → the operator's pauses and removals of its sites. */
  siteOverrides: 'orders',
  /** `DOMAIN SITE` → `CollectionRule`. */
  collectionRules: 'collections',
  /** Private origin that the operator named as a seed → `true`. Verifiers read it too. */
  privateOrigins: 'origins',

  // Alerts actors. The values are declared in alerts/schema.ts.
  /** Subscription key → `WatchRecord`. */
  watches: 'watch',
  /** Subscription key → `Baseline`. */
  watchBaselines: 'watch-baseline',
  /** Subscription key → `SavedQueryRecord`. */
  savedQueries: 'profile',
  /** Subscription key → `SeenHits`. */
  seenHits: 'profile-seen',
  /** Audience → the URL hashes of the hits that it was sent. */
  sentHashes: 'profile-sent',
  /** Subscriber id → `SubscriberSchedule`. */
  subscriberSchedules: 'reader',
  /** Subject path → `SubjectRecord`. */
  subjects: 'subject',
  /** Subject path → `SubjectResults`. */
  subjectResults: 'subject-result',
  /** Subject path → the keys of the saved queries that run after its refresh. */
  subjectFollowers: 'subject-follower',
  /** Subscriber id and a random suffix → `PendingSubscription`. */
  pendingSubscriptions: 'wish',
  /** Notification id → `StoredNotification`. */
  notifications: 'notice',
  /** Notification id → `OutboxEntry`. */
  outbox: 'outbox',
  /** Audience → the notification ids in its Atom feed, newest first. */
  feeds: 'feed',
  /** `secret` → the key that signs links; `gateway` → the last URL of a gateway. */
  linkSettings: 'alerts-link',

  // `kachi up`.
  /** `domains` → the digest of the configured domains, and the id of the crawl that was started for them. */
  configuredCrawls: 'started',

  // `Bucket` and the supervisors.
  /** The bucket's own rows: its `Watermark`, the leader probe and compaction's padding. No snapshot or backup has them. */
  probe: 'probe',
} as const;

/** The tables of the bucket `kachi-leases`, whose rows expire. */
export const LEASE_TABLES = {
  /** `kind.id` of a process's first actor → `LeaseHolder`. */
  processes: 'process',
  /** Machine → `LeaseHolder`, for each supervisor that can start stores. */
  machines: 'machine',
} as const;

export type TableName = (typeof TABLES)[keyof typeof TABLES];

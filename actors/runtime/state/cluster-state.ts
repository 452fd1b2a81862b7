import { formatMessage } from '../../../protocol/catalog/index.ts';
import { ignoreTransientError, KachiError } from '../../../protocol/errors.ts';
import type { ProcessExit, Repair } from '../../../protocol/messages/cluster.ts';
import type { Ownership } from '../../../protocol/messages/internal/store.ts';
import type { Status } from '../../../protocol/messages/status.ts';
import type { Settings } from '../../../protocol/settings/schema.ts';
import type { Bus } from '../../../protocol/transport/bus.ts';
import type { AnalysisConfig } from '../../common/analysis/config.ts';
import { mapConcurrent } from '../../common/async/concurrency.ts';
import { Bucket } from './bucket.ts';
import { isSupportedNatsVersion, MIN_NATS_VERSION } from './nats-version.ts';
import { Table } from './table.ts';
import { LEASE_TABLES, TABLES, type TableName } from './tables.ts';

/** Longer than a JetStream leader election. */
export const LEASE_TTL_MS = 30_000;
export const NO_LEADER_MESSAGE = formatMessage('cluster.noLeader');
const CLUSTERED_REPLICAS = 3;

/** One build of the index. A change of shape gets a new id, and its shards are rebuilt from the stores. */
export interface Layout {
  id: number;
  shards: number;
  analysis: AnalysisConfig;
  /** The id of the request that asked for it. */
  request?: string;
}

export type DecommissionReason = 'drained' | 'lost';

export interface StoreRecord {
  machine: string;
  /** Its directory on that machine. The property names of this record are stored. */
  folder?: string;
  dedicated: boolean;
  /**
   * The decommission state. Once set, the store never fetches again, and its domains migrate, with their data if
   * `drained`.
   */
  leaving?: DecommissionReason;
  /** The id of the migration's target store. */
  heir?: string;
}

/** A migration's confirmation, which its target writes once the pages are synced on its own disk. */
export interface MigrationRecord {
  target: string;
  /** Of a lost store: every shard had its change log up to this entry, so the target has those changes. */
  recoveredSequence?: number;
}

export interface LeaseHolder {
  machine: string;
  pid: number;
}

/** The cluster's shared state, in two JetStream buckets. No query waits for it. */
export class ClusterState {
  readonly durableBucket: Bucket;
  readonly leaseBucket: Bucket;
  /** Every store that holds part of the cluster's pages, running or not, by id. */
  readonly stores: Table<StoreRecord>;
  /** Stores whose domains all have new owners. Shards drop what they still hold from them. */
  readonly retired: Table<DecommissionReason>;
  /** By the id of the retired store. */
  readonly migrations: Table<MigrationRecord>;
  /** Backups that were taken from this cluster, or restored into it. */
  readonly backups: Table<true>;
  /** By domain. */
  readonly owners: Table<Ownership>;
  readonly layouts: Table<Layout>;
  /** The latest repairs, oldest first, by machine. */
  readonly repairs: Table<Repair[]>;
  /** The latest unexpected process exits, oldest first, by machine. */
  readonly exits: Table<ProcessExit[]>;
  /** One for each running actor process, by the `kind.id` of its first actor. */
  readonly leases: Table<LeaseHolder>;
  /** One for each running supervisor, by machine. */
  readonly machines: Table<LeaseHolder>;
  /** The last status of the actors that each supervisor runs, by machine. */
  readonly expectedActors: Table<Status[]>;

  static async open(bus: Bus, { nats }: Settings): Promise<ClusterState> {
    const replicas = nats.replicas ?? (bus.nats.info?.cluster ? CLUSTERED_REPLICAS : 1);
    const version = bus.nats.info?.version;
    if (version && !isSupportedNatsVersion(version)) {
      throw new KachiError(
        'bad_setting',
        `nats-server ${version} can lose acknowledged writes. Use ${MIN_NATS_VERSION} or later, with sync_interval: always.`,
      );
    }
    const [durableBucket, leaseBucket] = await Promise.all([
      Bucket.open(bus.nats, { name: `${bus.prefix}-state`, replicas }),
      Bucket.open(bus.nats, { name: `${bus.prefix}-leases`, replicas, ttlMs: LEASE_TTL_MS }),
    ]);
    return new ClusterState(durableBucket, leaseBucket);
  }

  private constructor(durableBucket: Bucket, leaseBucket: Bucket) {
    this.durableBucket = durableBucket;
    this.leaseBucket = leaseBucket;
    this.stores = this.table(TABLES.stores);
    this.owners = this.table(TABLES.owners);
    this.layouts = this.table(TABLES.layouts);
    this.retired = this.table(TABLES.retiredStores);
    this.migrations = this.table(TABLES.migrations);
    this.backups = this.table(TABLES.backups);
    this.repairs = this.table(TABLES.repairs);
    this.exits = this.table(TABLES.exits);
    this.expectedActors = this.table(TABLES.expectedActors);
    this.leases = new Table(leaseBucket, LEASE_TABLES.processes);
    this.machines = new Table(leaseBucket, LEASE_TABLES.machines);
  }

  /** Opens a table of the durable bucket. `name` is an entry of `TABLES`. */
  table<Value>(name: TableName): Table<Value> {
    return new Table(this.durableBucket, name);
  }

  /** Returns the decommission state of each of `stores`, from a verified copy of the bucket. */
  async getDecommissionStates(
    stores: string[],
  ): Promise<{ reason: DecommissionReason | undefined; isRegistered: boolean }[]> {
    if (this.durableBucket.isReplicated) await this.durableBucket.verifyCopy();
    return mapConcurrent(stores, async (store) => {
      const record = await this.stores.get(store);
      return { reason: record ? record.leaving : await this.retired.get(store), isRegistered: record !== undefined };
    });
  }

  /** Returns a message if the state would not survive the loss of one more server. */
  async getReplicationProblem(): Promise<string | undefined> {
    const buckets = [this.durableBucket, this.leaseBucket].filter(({ isReplicated }) => isReplicated);
    const infos = await ignoreTransientError(Promise.all(buckets.map((bucket) => bucket.getInfo())));
    if (!infos?.every(({ cluster }) => cluster?.leader)) return NO_LEADER_MESSAGE;
    const peers = infos.flatMap(({ cluster }) => cluster?.replicas ?? []);
    const names = new Set(peers.flatMap(({ name, current, offline }) => (offline || !current ? name : [])));
    return names.size > 0 ? formatMessage('cluster.replicaBehind', { machines: [...names].join(' and ') }) : undefined;
  }

  /** The name of every durable table that has rows. */
  async listTableNames(): Promise<TableName[]> {
    await this.durableBucket.verifyCopy();
    return [...new Set((await this.durableBucket.listKeys('')).map((key) => key.split('.')[0] as TableName))];
  }
}

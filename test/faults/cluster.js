import { mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from '../../protocol/index.ts';
import { createSeededRandom } from '../support/generators/random.js';
import { writeSettings } from './hosts.js';
import { createIsolatedHosts, runCommand } from './namespaces.js';
import { StateStream } from './state-stream.js';
import { SubscriptionLedger } from './subscription-ledger.js';
import { PageLedger, startLoad, TestWeb, waitUntilHealthy } from './workload.js';

const NETWORK = '10.77.0';
const WEB_ADDRESSES = [101, 102, 103, 104].map((octet) => `${NETWORK}.${octet}`);
const PAGES_PER_SITE = 120;
const WRITE_TIMEOUT_MS = 600_000;
const REPAIR_POLL_INTERVAL_MS = 5000;

export function log(text) {
  console.log(`${new Date().toISOString().slice(11, 19)} ${text}`);
}

/** Three isolated machines, their clients and the load on them: the context of every fault and check. */
export class TestCluster {
  hosts = [];
  ledger = new PageLedger();
  /** `{number, kind, machine, startedAt, endedAt, details}` of each fault so far. */
  faults = [];
  /** Every entry that `overview.repairs` has had, by its JSON. */
  repairs = new Map();
  /** The last time at which JetStream may have lacked rows because of a fault. */
  stateDamagedUntil = 0;
  #abortController = new AbortController();

  constructor(directory) {
    this.directory = directory;
  }

  async start() {
    this.hosts = await createIsolatedHosts(this.directory, NETWORK, WEB_ADDRESSES);
    writeSettings(this.directory, this.hosts, { log: 'info' });
    await this.startHosts();
    const { connection } = this.hosts[0].read('operator.json');
    this.web = await new TestWeb().serve(WEB_ADDRESSES, PAGES_PER_SITE);
    this.writer = await connect({ ...connection, patienceMs: WRITE_TIMEOUT_MS });
    this.readers = await Promise.all(this.hosts.map((host) => connect(host.read('cluster.json'))));
    this.state = await StateStream.connect(connection);
    await this.waitUntilHealthy();
    this.subscriptions = new SubscriptionLedger(this.writer);
    await this.subscriptions.populate(`${this.web.origins[0]}/0`);
    await this.saveNatsDirectories();
  }

  /** Starts the load. Never resolves; rejects at the first wrong reply, failed write or overlap of crawlers. */
  runLoad(seed, slowdown) {
    const { writer, readers, web, ledger } = this;
    this.load = startLoad({
      writer,
      readers,
      web,
      ledger,
      random: createSeededRandom(seed + 1),
      queryIntervalMs: 100,
      slowdown,
      // A crawl's record exists only in JetStream, so it is unknown until the row is restored.
      isCrawlErrorExpected: ({ code }, startedAt) => code === 'not_found' && startedAt <= this.stateDamagedUntil,
    });
    setInterval(() => this.getOverview().catch(() => {}), REPAIR_POLL_INTERVAL_MS);
    return Promise.all([
      this.load.ended,
      this.subscriptions.run(createSeededRandom(seed + 2)),
      this.#watchForViolations(),
    ]);
  }

  /** Makes the fault in progress fail at its next wait, so that it changes no evidence. */
  abort() {
    this.#abortController.abort();
  }

  sleep(ms) {
    return sleep(ms, undefined, { signal: this.#abortController.signal });
  }

  async waitUntilHealthy(stableMs = 0) {
    await waitUntilHealthy({ overview: () => this.getOverview() }, this.hosts, undefined, stableMs);
    this.#abortController.signal.throwIfAborted();
  }

  async getOverview() {
    const overview = await this.writer.overview({});
    for (const repair of overview.repairs ?? []) this.repairs.set(JSON.stringify(repair), repair);
    return overview;
  }

  startHosts(hosts = this.hosts) {
    this.#abortController.signal.throwIfAborted();
    return Promise.all(hosts.map((host) => host.start()));
  }

  stopHosts(signal, hosts = this.hosts) {
    return Promise.all(hosts.map((host) => host.stop(signal)));
  }

  /** Copies every machine's JetStream directory as of one moment, for `restoreNatsDirectory`. */
  async saveNatsDirectories() {
    rmSync(this.#savedNatsDirectory, { recursive: true, force: true });
    mkdirSync(this.#savedNatsDirectory);
    const senders = this.hosts.map((host) => host.signal('SIGSTOP', host.findPids('nats-server')));
    for (const { data, name } of this.hosts)
      await runCommand('cp', '-a', join(data, 'nats'), join(this.#savedNatsDirectory, name));
    for (const sendSignal of senders) sendSignal('SIGCONT');
    this.natsSavedAt = Date.now();
  }

  async restoreNatsDirectory({ data, name, disk }) {
    rmSync(join(data, 'nats'), { recursive: true });
    await runCommand('cp', '-a', join(this.#savedNatsDirectory, name), join(data, 'nats'));
    // Otherwise a later power cut would damage the restored files too.
    await runCommand('sync', '--file-system', disk.mountPoint);
  }

  get #savedNatsDirectory() {
    return join(this.directory, 'images', 'saved-nats');
  }

  async #watchForViolations() {
    for (; ; await sleep(50)) {
      const [wrongReply] = this.load.stats.wrongReplies;
      if (wrongReply) throw new Error(`Wrong reply without "partial": ${wrongReply.differences.join('; ')}`);
      if (this.web.overlaps.length > 0) throw new Error(`Two crawlers overlap:\n${this.web.overlaps[0].join('\n')}`);
    }
  }
}

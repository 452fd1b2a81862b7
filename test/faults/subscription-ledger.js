import { setTimeout as sleep } from 'node:timers/promises';

const FEED = 'faults';
const INITIAL_QUERY_COUNT = 6;
const MAX_QUERY_COUNT = 16;
const STEP_INTERVAL_MS = 500;
/** The client resends no request that is answered within this time. */
const MIN_RESEND_MS = 150;
/** A frozen actor may apply its duplicate of a resent request this much later, which would undo a removal. */
const MAX_DUPLICATE_DELAY_MS = 60_000;

/**
 * Adds and removes saved queries, which exist only in JetStream, and compares the cluster's list after every step.
 * No query is used twice, so a deleted row that returns is always detected.
 */
export class SubscriptionLedger {
  removalCount = 0;
  checkCount = 0;
  /** Every acknowledged write, oldest first. */
  history = [];
  /** The time from which each saved query may be removed. */
  #removableAt = new Map();
  #client;
  #watchUrl;
  #isSuspended = false;
  #step;

  constructor(client) {
    this.#client = client;
  }

  /** Adds a watch of `watchUrl` and a saved query that runs every minute, which both stay, and the first others. */
  async populate(watchUrl) {
    this.#watchUrl = watchUrl;
    await this.#client.addWatch({ url: watchUrl, feed: FEED, every: '7d' });
    await this.#client.addProfile({ query: 'imported', feed: FEED, every: '1m' });
    for (let count = 0; count < INITIAL_QUERY_COUNT; count++) this.#removableAt.set(await this.#addQuery(), 0);
  }

  /** Never resolves. Rejects at the first wrong list. */
  async run(random) {
    for (; ; await sleep(STEP_INTERVAL_MS)) {
      if (this.#isSuspended) continue;
      this.#step = this.#writeAndCheck(random);
      await this.#step;
    }
  }

  /** Resolves when no request is in flight. */
  async suspend() {
    this.#isSuspended = true;
    await this.#step;
  }

  resume() {
    this.#isSuspended = false;
  }

  /** Sound only while no write is in flight. */
  async findDifferences() {
    const [{ watches }, { profiles }] = await Promise.all([
      this.#client.listWatches({}),
      this.#client.listProfiles({}),
    ]);
    const listed = [...watches.map(({ url }) => url), ...profiles.map(({ query }) => query)];
    const [found, expected] = [new Set(listed), new Set([this.#watchUrl, 'imported', ...this.#removableAt.keys()])];
    return [
      ...(found.size < listed.length ? [`a subscription occurs twice in ${listed}`] : []),
      ...[...expected.difference(found)].map((target) => `the subscription to ${target} is missing`),
      ...[...found.difference(expected)].map((target) => `the removed subscription to ${target} is listed`),
    ];
  }

  toJSON() {
    return { queries: [...this.#removableAt.keys()], history: this.history };
  }

  async #writeAndCheck(random) {
    const [query] = [...this.#removableAt].find(([, removableAt]) => removableAt <= Date.now()) ?? [];
    if (query && random() < 0.4) await this.#removeQuery(query);
    else if (this.#removableAt.size < MAX_QUERY_COUNT) await this.#addQuery();
    const differences = await this.findDifferences();
    if (differences.length > 0) throw new Error(`Wrong list of subscriptions: ${differences.join('; ')}`);
    this.checkCount++;
  }

  async #addQuery() {
    const query = `topic${this.history.length}`;
    const startedAt = new Date();
    const { id } = await this.#client.addProfile({ query, feed: FEED, every: '7d' });
    const endedAt = new Date();
    this.#removableAt.set(query, endedAt - startedAt < MIN_RESEND_MS ? 0 : Date.now() + MAX_DUPLICATE_DELAY_MS);
    this.history.push({ operation: 'add', query, id, startedAt, endedAt });
    return query;
  }

  async #removeQuery(query) {
    const startedAt = new Date();
    const reply = await this.#client.removeProfile({ target: query }).catch((error) => {
      // A retry finds nothing if the first attempt was applied. The next list shows whether it was.
      if (error.code !== 'not_found') throw error;
      return error.message;
    });
    this.#removableAt.delete(query);
    this.removalCount++;
    this.history.push({ operation: 'remove', query, reply, startedAt, endedAt: new Date() });
  }
}

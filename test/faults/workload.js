import { once } from 'node:events';
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { waitUntil } from './hosts.js';

const FIXED_DOMAIN_COUNT = 4;
/** The ledger holds at most one page per slot, so that one query returns all of them. */
const SLOT_COUNT = 40;
/** The chance that an empty slot in the upper half moves to a new domain when it is filled. */
const NEW_DOMAIN_PROBABILITY = 0.3;
const REMOVAL_PROBABILITY = 0.3;
const SLOW_RECOVERY_MS = 20_000;
const HEALTH_POLL_DELAY_MS = 300;
const SLOW_QUERY_MS = 2000;
const RESPONSE_DELAY_MS = 3;
/** A lease lasts far longer, so a host whose owner changes gets no request from the old owner for at least this long. */
const MIN_OWNER_CHANGE_MS = 5000;

const parseVersion = ({ snippet, title }) => Number(/version(\d+)/.exec(`${title} ${snippet}`)?.[1]);

/** Sites whose pages are reached only through each other, and which detect two concurrent crawlers. */
export class TestWeb {
  /** By URL. A page without one answers 404. */
  versions = new Map();
  requestCount = 0;
  overlaps = [];
  #servers = [];

  async serve(addresses, pages) {
    this.origins = await Promise.all(addresses.map((address, index) => this.#serveSite(address, index, pages)));
    for (const origin of this.origins)
      for (let number = 0; number < pages; number++) this.versions.set(`${origin}/${number}`, 1);
    this.leaves = [...this.versions.keys()].filter((url) => Number(url.split('/').at(-1)) >= pages / 2);
    return this;
  }

  /** Edits some pages, and deletes or restores some leaf pages. */
  changePages(random) {
    const urls = [...this.versions.keys()];
    for (let count = 0; count < 20; count++) {
      const url = urls[Math.floor(random() * urls.length)];
      this.versions.set(url, this.versions.get(url) + 1);
    }
    for (let count = 0; count < 4; count++) {
      const url = this.leaves[Math.floor(random() * this.leaves.length)];
      if (!this.versions.delete(url)) this.versions.set(url, this.requestCount);
    }
  }

  close() {
    for (const server of this.#servers) server.close().closeAllConnections();
  }

  async #serveSite(address, index, pages) {
    let openRequestCount = 0;
    const lastRequestTimes = new Map();
    let recentRequests = [];
    const server = createServer(async (request, response) => {
      const from = request.socket.remoteAddress;
      const now = performance.now();
      const lastOwnRequestAt = lastRequestTimes.get(from) ?? Number.NEGATIVE_INFINITY;
      const isInterleaved =
        now - lastOwnRequestAt < MIN_OWNER_CHANGE_MS &&
        [...lastRequestTimes.values()].some((at) => at > lastOwnRequestAt);
      recentRequests = [
        ...recentRequests.slice(-3),
        `${new Date().toISOString()} ${from} asked ${address}${request.url}`,
      ];
      if (openRequestCount > 0 || isInterleaved) this.overlaps.push(recentRequests);
      lastRequestTimes.set(from, now);
      openRequestCount++;
      this.requestCount++;
      await sleep(RESPONSE_DELAY_MS);
      openRequestCount--;
      const number = Number(request.url.slice(1));
      const version = this.versions.get(`${this.origins[index]}${request.url}`);
      if (version === undefined) return response.writeHead(404).end();
      const next = this.origins[(index + 1) % this.origins.length];
      const links = [2 * number + 1, 2 * number + 2]
        .filter((child) => child < pages)
        .map((child) => `<a href="${next}/${child}">on</a>`);
      response.end(
        `<title>site${index} page${number} version${version}</title><p>crawled site${index} page${number}</p>${links.join(' ')}`,
      );
    });
    await once(server.listen(0, address), 'listening');
    this.#servers.push(server);
    return `http://${address}:${server.address().port}`;
  }
}

/** Imports and removes pages sequentially, and knows what any reply that is not partial must therefore contain. */
export class PageLedger {
  /** By URL, as acknowledged. */
  versions = new Map();
  writeCount = 0;
  newDomainCount = 0;
  /** Removals that answered `removed: 1`. */
  confirmedRemovalCount = 0;
  /** Removals that answered `removed: 0`, as a retry does after the store with its idempotency record was lost. */
  emptyRemovalCount = 0;
  /** Every acknowledged write, oldest first. */
  history = [];
  #pendingUrl;
  #slotUrls = Array.from(
    { length: SLOT_COUNT },
    (_, slot) => `http://import${slot % FIXED_DOMAIN_COUNT}.example/${slot}`,
  );

  async write(client, random) {
    const slot = Math.floor(random() * SLOT_COUNT);
    const isStored = this.versions.has(this.#slotUrls[slot]);
    if (!isStored && slot >= SLOT_COUNT / 2 && random() < NEW_DOMAIN_PROBABILITY)
      this.#slotUrls[slot] = `http://new${++this.newDomainCount}.example/${slot}`;
    const url = this.#slotUrls[slot];
    const version = isStored && random() < REMOVAL_PROBABILITY ? undefined : this.writeCount + 1;
    this.#pendingUrl = url;
    const startedAt = new Date();
    let reply;
    if (version === undefined) {
      reply = await client.removePages({ target: url });
      if (reply.removed === 1) this.confirmedRemovalCount++;
      else if (reply.removed === 0) this.emptyRemovalCount++;
      else throw new Error(`The removal of ${url} answered removed: ${reply.removed}`);
      this.versions.delete(url);
    } else {
      reply = await client.importPages({
        pages: [{ url, title: `version${version}`, text: `imported number${slot}` }],
      });
      this.versions.set(url, version);
    }
    this.history[this.writeCount++] = { url, version, startedAt, endedAt: new Date(), reply };
    this.#pendingUrl = undefined;
  }

  /** Queries once. Returns the reply and, unless it is partial, its differences from the ledger. */
  async check(client) {
    const [expected, firstIndex] = [new Map(this.versions), this.writeCount];
    const reply = await client.search('imported', { limit: 100 });
    const concurrentUrls = new Set([...this.history.slice(firstIndex).map(({ url }) => url), this.#pendingUrl]);
    return { reply, differences: reply.partial ? [] : findDifferences(reply, expected, concurrentUrls) };
  }

  toJSON() {
    return { versions: Object.fromEntries(this.versions), pendingUrl: this.#pendingUrl, history: this.history };
  }
}

function findDifferences({ hits }, expected, ignoredUrls = new Set()) {
  const found = new Map(hits.map((hit) => [hit.url, parseVersion(hit)]));
  const urls = [...new Set([...found.keys(), ...expected.keys()])].filter((url) => !ignoredUrls.has(url));
  const wrongUrls = urls.filter((url) => found.get(url) !== expected.get(url));
  return [
    ...(found.size < hits.length ? ['a URL occurs twice'] : []),
    ...wrongUrls.map((url) => `${url} has version ${found.get(url)}, expected ${expected.get(url)}`),
  ];
}

/**
 * Runs the crawl, the writes and the queries until `stop`, and records every failure in `stats`.
 * `slowdown` multiplies every interval.
 * `isCrawlErrorExpected(error, startedAt)` names the failures of a crawl that do not reject `ended`.
 */
export function startLoad({
  writer,
  readers,
  web,
  ledger,
  random,
  queryIntervalMs = 50,
  slowdown = 1,
  isCrawlErrorExpected,
}) {
  const stats = {
    queryCount: 0,
    partialCount: 0,
    crawlCount: 0,
    lostCrawlCount: 0,
    failedQueries: [],
    wrongReplies: [],
    degradedQueries: [],
  };
  let isRunning = true;
  const runLoop = async (intervalMs, step) => {
    for (; isRunning; await sleep(intervalMs * slowdown)) await step();
  };
  const crawlWeb = () =>
    writer.crawl({ sites: web.origins.map((origin) => ({ seed: `${origin}/0`, delay: `${20 * slowdown}ms` })) });

  async function changeAndCrawlWeb() {
    web.changePages(random);
    const startedAt = Date.now();
    try {
      await crawlWeb();
      stats.crawlCount++;
    } catch (error) {
      if (!isCrawlErrorExpected?.(error, startedAt)) throw error;
      stats.lostCrawlCount++;
    }
  }

  async function checkQuery(readerIndex) {
    const startedAt = performance.now();
    const { reply, differences } = await ledger.check(readers[readerIndex]).catch((error) => {
      stats.failedQueries.push(`${new Date().toISOString()} ${error.message}`);
      return { differences: [] };
    });
    const endedAt = performance.now();
    const durationMs = Math.round(endedAt - startedAt);
    stats.queryCount++;
    if (differences.length > 0)
      stats.wrongReplies.push({ at: new Date(), durationMs, readerIndex, differences, reply });
    if (reply?.partial) stats.partialCount++;
    // A query that had to be resent shows the loss of a machine as a partial reply does.
    if (reply?.partial !== false || durationMs > SLOW_QUERY_MS)
      stats.degradedQueries.push({ readerIndex, endedAt, durationMs, missing: reply?.missing });
  }

  const ended = Promise.all([
    runLoop(200, changeAndCrawlWeb),
    runLoop(100, () => ledger.write(writer, random)),
    ...readers.map((_, index) => runLoop(queryIntervalMs, () => checkQuery(index))),
  ]);
  /** Ends with one more crawl of a web that no longer changes. */
  const stop = async () => {
    isRunning = false;
    await ended;
    await crawlWeb();
  };
  return { stats, ended, stop };
}

/** The differences between any replica and an undisturbed cluster. Each query is repeated, to reach every replica. */
export async function findFinalDifferences(client, web, ledger) {
  const differences = [];
  for (let round = 0; round < 12; round++) {
    for (const [query, expected] of [
      ['crawled', web.versions],
      ['imported', ledger.versions],
    ]) {
      const reply = await client.search(query, { limit: 1000 });
      differences.push(
        ...reply.missing.map(({ name, reason }) => `${name}: ${reason}`),
        ...findDifferences(reply, expected),
      );
    }
  }
  return [...new Set(differences)];
}

/** Empty when every actor is up, no domain is migrating, and every replica and JetStream copy is current. */
export function listHealthProblems({ actors, problem }, hosts) {
  const isHealthy = (actor) =>
    actor.health === 'up' && !actor.problem && ['ready', 'idle', 'crawling'].includes(actor.state);
  const lacksBroker = ({ name }) => !actors.some(({ machine, kind }) => machine === name && kind === 'broker');
  return [
    ...(problem ? [problem] : []),
    ...actors.filter((actor) => !isHealthy(actor)).map((actor) => JSON.stringify(actor)),
    ...hosts.filter(lacksBroker).map(({ name }) => `${name} has no broker`),
  ];
}

/** Waits until the overview has shown no problem for `stableMs`. */
export async function waitUntilHealthy(client, hosts, timeoutMs = undefined, stableMs = 0) {
  let problems = [];
  let healthySince;
  let logAt = Date.now() + SLOW_RECOVERY_MS;
  const isStable = async () => {
    if (problems.length > 0) await sleep(HEALTH_POLL_DELAY_MS);
    problems = listHealthProblems(await client.overview({}), hosts);
    if (problems.length > 0 && Date.now() > logAt) {
      console.log(`   still waiting for: ${problems.join('; ').slice(0, 300)}`);
      logAt += SLOW_RECOVERY_MS;
    }
    healthySince = problems.length === 0 ? (healthySince ?? Date.now()) : undefined;
    return healthySince !== undefined && Date.now() - healthySince >= stableMs;
  };
  await waitUntil('a healthy cluster', isStable, timeoutMs).catch((error) => {
    throw new Error([error.message, ...problems].join('\n'), { cause: error });
  });
}

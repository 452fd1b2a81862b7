import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { appendFileSync, cpSync, createReadStream, mkdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { Pool } from 'undici';
import { getDirectoryMegabytes } from './measure.js';

const PORT = 19_200;
const BULK_BYTES = 5e6;
const NOBODY_UID = 65_534;

/** One OpenSearch node with a 1 GB heap, from conda-forge's package installed under `prefix`. */
export class OpenSearch {
  #pool = new Pool(`http://127.0.0.1:${PORT}`, { connections: 8 });

  constructor(prefix, directory) {
    this.prefix = prefix;
    this.home = join(directory, 'opensearch');
    const installed = join(prefix, 'libexec/opensearch');
    cpSync(installed, this.home, { recursive: true, dereference: true });
    mkdirSync(join(this.home, 'plugins'), { recursive: true });
    symlinkSync(join(prefix, 'lib/jvm'), join(this.home, 'jdk'));
    const settings = {
      'network.host': '127.0.0.1',
      'http.port': PORT,
      'transport.port': PORT + 1,
      'discovery.type': 'single-node',
    };
    appendFileSync(
      join(this.home, 'config/opensearch.yml'),
      Object.entries(settings)
        .map(([key, value]) => `\n${key}: ${value}`)
        .join(''),
    );
    // It refuses to run as root.
    this.user = process.getuid() === 0 ? { uid: NOBODY_UID, gid: NOBODY_UID } : {};
    if (this.user.uid)
      execFileSync('sh', ['-c', `chmod a+x "$0" && chown -RhP ${NOBODY_UID} "$1"`, directory, this.home]);
  }

  async start() {
    const env = {
      PATH: process.env.PATH,
      OPENSEARCH_JAVA_HOME: join(this.prefix, 'lib/jvm'),
      OPENSEARCH_JAVA_OPTS: '-Xms1g -Xmx1g',
    };
    this.process = spawn(join(this.home, 'bin/opensearch'), { ...this.user, env, cwd: this.home, stdio: 'ignore' });
    while (!(await this.call('GET', '/_cluster/health?wait_for_status=yellow').catch(() => undefined))) {
      if (this.process.exitCode !== null) throw new Error(`OpenSearch did not start; see ${this.home}/logs`);
      await sleep(20);
    }
  }

  async stop() {
    if (this.process?.exitCode === null && this.process.kill()) await once(this.process, 'exit');
  }

  async call(method, path, body) {
    const text = typeof body === 'object' ? JSON.stringify(body) : body;
    const response = await this.#pool.request({
      method,
      path,
      body: text,
      headers: { 'content-type': 'application/json' },
    });
    const reply = await response.body.json();
    if (reply.error || reply.errors) throw new Error(JSON.stringify(reply).slice(0, 400));
    return reply;
  }

  /** Indexes a file of JSON Lines with two bulk requests in flight, and returns how many documents are searchable. */
  async load(index, path) {
    const field = { type: 'text', analyzer: 'english' };
    await this.call('PUT', `/${index}`, {
      settings: { number_of_shards: 2, number_of_replicas: 0 },
      mappings: { properties: { url: { type: 'keyword' }, title: field, text: field } },
    });
    const sent = [];
    let body = '';
    for await (const line of createInterface({ input: createReadStream(path) })) {
      body += `{"index":{}}\n${line}\n`;
      if (body.length < BULK_BYTES) continue;
      sent.push(this.call('POST', `/${index}/_bulk`, body));
      body = '';
      await sent.at(-2);
    }
    await Promise.all([...sent, body && this.call('POST', `/${index}/_bulk`, body)]);
    await this.call('POST', `/${index}/_refresh`);
    return (await this.call('GET', `/${index}/_count`)).count;
  }

  /** Merges the index, and returns its megabytes on disk. */
  async settle(index) {
    await this.call('POST', `/${index}/_forcemerge?max_num_segments=1`);
    for (const step of ['_flush', '_refresh']) await this.call('POST', `/${index}/${step}`);
    const { uuid } = (await this.call('GET', `/${index}/_stats/store`)).indices[index];
    const getShardDirectory = (shard) => join(this.home, 'data/nodes/0/indices', uuid, shard, 'index');
    // Merged segments are deleted only when their last reader closes.
    await sleep(2000);
    return getDirectoryMegabytes(getShardDirectory('0')) + getDirectoryMegabytes(getShardDirectory('1'));
  }

  async search(index, { kind, words }, count = false) {
    const createMatchQuery = (query, type = 'most_fields') => ({
      multi_match: { query, type, fields: ['title', 'text'] },
    });
    const clauses = words.map((word) => createMatchQuery(word));
    const query = {
      phrase: createMatchQuery(words.join(' '), 'phrase'),
      or: { bool: { should: clauses } },
      not: { bool: { must: clauses[0], must_not: clauses[1] } },
    }[kind] ?? { bool: { must: clauses } };
    const highlight = {
      max_analyzer_offset: 999_999,
      fields: { text: { number_of_fragments: 1, fragment_size: 250 } },
    };
    const body = { query, _source: ['url', 'title'], highlight, track_total_hits: count };
    const { hits } = await this.call('POST', `/${index}/_search?request_cache=false`, body);
    return { hits: hits.hits, total: hits.total?.value };
  }
}
